use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn play(mut controller: Controller, errors: impl IntoIterator<Item = f64>) -> Controller {
    errors
        .into_iter()
        .find(|error| controller.observe(*error).unwrap() != Decision::Continue);
    controller
}

fn ending(controller: Controller, errors: &[u8]) -> (Decision, usize) {
    let played = play(controller, errors.iter().copied().map(f64::from));
    (played.decision(), played.errors().len())
}

fn loopgain(settings: LoopGain) -> Controller {
    Controller::new(Policy::LoopGain(settings))
}

#[test]
fn loopgain_stops_early_with_small_integers() {
    let default = || loopgain(LoopGain::default());
    assert_eq!(
        ending(default(), &[2, 3, 0]),
        (Decision::Stop(Outcome::Diverged), 2)
    );
    assert_eq!(
        ending(default(), &[11, 11, 7, 1, 0]),
        (Decision::Stop(Outcome::Stalled), 3)
    );
    assert_eq!(
        ending(default(), &[4, 2, 2, 2, 2, 2, 2]),
        (Decision::Stop(Outcome::Stalled), 6)
    );
    assert_eq!(
        ending(default().with_target(None).unwrap(), &[0; 9]),
        (Decision::Stop(Outcome::Stalled), 5)
    );
    let lenient = LoopGain {
        stall_terminate_count: 4.try_into().unwrap(),
        growth: 0.6,
        ..LoopGain::default()
    };
    assert_eq!(
        ending(loopgain(lenient), &[2, 3, 2, 2, 2, 2]),
        (Decision::Stop(Outcome::Stalled), 5)
    );
}

#[test]
fn invalid_and_late_observations_are_refused() {
    let mut controller = Controller::new(Policy::Fixed);
    for bad in [-1.0, f64::INFINITY, f64::NAN] {
        assert!(matches!(controller.observe(bad), Err(Error::BadValue(_))));
        assert!(History::default().learn(&[1.0, bad], None).is_err());
        assert!(controller.clone().with_target(bad).is_err());
    }
    assert_eq!(
        controller.observe(0.0),
        Ok(Decision::Stop(Outcome::Converged))
    );
    assert_eq!(
        (controller.observe(1.0), controller.errors()),
        (Err(Error::Stopped), &[0.0][..])
    );
}

#[test]
fn a_reason_shows_the_latest_errors_as_a_person_would_write_them() {
    let errors = [vec![1.0; 20], vec![0.1 + 0.2]].concat();
    assert_eq!(
        Outcome::Stalled.explain(&errors, Some("failures")),
        "stopped after 21 attempts: …, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0.3 failures, unlikely to improve further"
    );
    assert_eq!(
        Outcome::MaxIterations.explain(&[1.0, 1.0], Some("failures")),
        "stopped after 2 attempts: 1 failure each time, no attempts left"
    );
}

/// Runs an agent whose later attempts pass with chance `skill`. Returns the share solved, and the mean attempts per loop.
fn simulate(
    history: &mut History,
    policy: Adaptive,
    skill: f64,
    loops: u32,
    seed: u64,
) -> (f64, f64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut solved = 0;
    let mut attempts = 0;
    for _ in 0..loops {
        let controller = Controller::new(Policy::Adaptive(policy)).with_history(history.clone());
        let controller = controller
            .with_seed(random.u64(..))
            .with_max_attempts(10)
            .unwrap();
        let later = std::iter::repeat_with(|| f64::from(random.f64() >= skill));
        let played = play(controller, [1.0].into_iter().chain(later));
        history.learn(played.errors(), Some(0.0)).unwrap();
        solved += u32::from(played.decision() == Decision::Stop(Outcome::Converged));
        attempts += played.errors().len();
    }
    (
        f64::from(solved) / f64::from(loops),
        attempts as f64 / f64::from(loops),
    )
}

#[test]
fn an_agent_that_improves_is_not_held_to_its_past() {
    let exploring = Adaptive::default();
    let never_exploring = Adaptive::new(20.0, 0.0).unwrap();
    let mut recovered = 0.0;
    let mut without_exploring = 0.0;
    for seed in 0..10 {
        let mut history = History::default();
        assert_eq!(simulate(&mut history, exploring, 0.0, 8, seed), (0.0, 9.0));
        assert!(simulate(&mut history, exploring, 0.0, 1000, seed).1 < 1.6);
        without_exploring +=
            simulate(&mut history.clone(), never_exploring, 0.5, 300, seed).0 / 10.0;
        recovered += simulate(&mut history, exploring, 0.5, 300, seed).0 / 10.0;
        assert!(simulate(&mut history, exploring, 0.5, 100, seed + 10).0 > 0.9);
    }
    assert!(
        recovered > 0.7 && without_exploring < 0.3,
        "{recovered} against {without_exploring}"
    );
}

#[test]
fn a_long_history_of_success_fades_too() {
    let mut history = History::default();
    simulate(&mut history, Adaptive::default(), 0.5, 3000, 1);
    simulate(&mut history, Adaptive::default(), 0.0, 500, 2);
    assert!(simulate(&mut history, Adaptive::default(), 0.0, 100, 3).1 < 2.0);
}

#[test]
fn a_plateau_that_this_agent_always_crosses_is_waited_out() {
    let errors = [[3; 11].as_slice(), &[0]].concat();
    let mut history = History::default();
    let adaptive =
        |history: &History| Controller::new(Policy::default()).with_history(history.clone());
    assert_eq!(
        ending(adaptive(&history), &errors),
        (Decision::Stop(Outcome::Stalled), 9)
    );
    for _ in 0..200 {
        history
            .learn(
                &errors.iter().copied().map(f64::from).collect::<Vec<_>>(),
                Some(0.0),
            )
            .unwrap();
    }
    assert_eq!(
        ending(adaptive(&history), &errors),
        (Decision::Stop(Outcome::Converged), 12)
    );
    let out_of_reach = adaptive(&history).with_max_attempts(6).unwrap();
    assert_eq!(
        ending(out_of_reach, &errors),
        (Decision::Stop(Outcome::Stalled), 1)
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_policy_keeps_the_earliest_best_and_stops_by_the_cap(errors in prop::collection::vec(0..6u8, 20), cap in 1..=20u32) {
        let patience = Policy::Patience(Patience::default());
        for policy in [Policy::default(), Policy::LoopGain(LoopGain::default()), patience, Policy::Fixed] {
            let played = play(Controller::new(policy).with_max_attempts(cap).unwrap(), errors.iter().copied().map(f64::from));
            let used = &errors[..played.states().len()];
            let best = played.best_index().unwrap();
            prop_assert!(used.len() <= cap as usize && played.decision() != Decision::Continue);
            prop_assert_eq!(Some(best), used.iter().position(|error| Some(error) == used.iter().min()));
            prop_assert_eq!(used.contains(&0), played.decision() == Decision::Stop(Outcome::Converged));
        }
    }
}
