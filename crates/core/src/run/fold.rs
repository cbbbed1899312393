//! How each fact changes a run.

use super::repeats::{self, Repeats};
use super::{
    Allowance, Attempt, Calls, CiWait, Entry, Fact, Halt, HookRuling, IllegalEntry, Notice, Phase,
    Run, Stop,
};
use crate::conversation::{Finish, Reply, ToolCall, ToolResult};
use crate::harness::{Point, ToolName};

const UNUSABLE_REPLIES: u32 = 3;
const VERDICT_TRIES: u32 = 3;
const GRADING: Phase = Phase::Grading {
    tries: 0,
    problem: None,
};

impl Run {
    pub fn apply(&mut self, entry: Entry) -> Result<(), IllegalEntry> {
        if let Fact::Salvaged { .. } = entry.fact {
            *self = Self::new(self.request.clone());
        }
        self.phase = self.advance(&entry).ok_or_else(|| IllegalEntry {
            run: self.id.clone(),
            index: self.entries.len(),
        })?;
        (self.faults, self.wake_at) = match entry.fact {
            Fact::Faulted { retry_at, .. } => (self.faults + 1, Some(retry_at)),
            Fact::Waiting { until, .. } => (0, Some(until)),
            // A command that cannot start begins again at each try, which is no progress.
            Fact::Began => (self.faults, None),
            _ => (0, None),
        };
        if let Some(usage) = entry.fact.usage() {
            self.usage += usage;
            self.used.spent.add(&usage);
        }
        self.used.time += entry.took();
        self.entries.push(entry);
        Ok(())
    }

    /// The phase that an entry leads to, or `None` if it cannot happen now.
    fn advance(&mut self, Entry { fact, at, .. }: &Entry) -> Option<Phase> {
        if self.ending.is_some() != matches!(fact, Fact::Reopened { .. }) {
            return None;
        }
        Some(match (fact, self.phase.clone()) {
            (
                Fact::Started {
                    harness,
                    earlier,
                    pull,
                    goal,
                    is_tainted,
                    repo,
                },
                Phase::Queued,
            ) => {
                self.thread_repo.clone_from(repo);
                self.goal.clone_from(goal);
                self.is_tainted |= is_tainted;
                (self.harness, self.earlier, self.thread_pull) =
                    (Some(harness.clone()), earlier.clone(), pull.clone());
                Phase::Authorizing
            }
            (
                Fact::Salvaged {
                    generation,
                    questions,
                },
                _,
            ) => {
                (self.generation, self.questions_asked) = (*generation, *questions);
                // What it had read is no longer known.
                self.is_tainted = true;
                Phase::Queued
            }
            (Fact::Authorized, Phase::Authorizing) => Phase::Admitting,
            (Fact::Framed { context, .. }, Phase::Authorizing) => {
                self.frame.push(context.clone());
                Phase::Admitting
            }
            (Fact::Admitted, Phase::Admitting)
                if self.request.intent.is_some() && self.goal_command().is_none() =>
            {
                Phase::Screening
            }
            (Fact::Admitted, Phase::Admitting)
            | (
                Fact::Screened {
                    is_request: true, ..
                },
                Phase::Screening,
            ) => Phase::Thinking,
            (Fact::Screened { reason, .. }, Phase::Screening) => {
                Phase::Stopping(Stop::NotARequest {
                    reason: reason.clone(),
                })
            }

            (Fact::Attached(attachments), Phase::Thinking) => {
                self.attachments.clone_from(attachments);
                Phase::Thinking
            }
            (Fact::Pinned(pin), phase) if self.pin.is_none() => {
                self.pin = Some((**pin).clone());
                phase
            }
            (
                Fact::Oriented {
                    notes,
                    tools,
                    is_tainted,
                    audience,
                    outside_tools,
                },
                Phase::Thinking,
            ) => {
                self.frame
                    .extend(Some(notes.clone()).filter(|notes| !notes.is_empty()));
                (self.mcp_tools, self.is_oriented) = (tools.clone(), true);
                self.is_tainted |= is_tainted;
                self.audience.clone_from(audience);
                self.outside_tools.extend(outside_tools.iter().cloned());
                Phase::Thinking
            }
            (Fact::Drafted { criteria, .. }, Phase::Thinking) => {
                self.drafts += 1;
                if !criteria.is_empty() {
                    (self.draft, self.rulings) = (criteria.clone(), Vec::new());
                }
                Phase::Thinking
            }
            (Fact::GoalSet(criteria), Phase::Thinking) => {
                (self.goal, self.is_goal_set, self.rulings) = (criteria.clone(), true, Vec::new());
                Phase::Thinking
            }
            (Fact::Chose(repo), Phase::Thinking) => {
                self.chosen_repo = Some(repo.clone());
                self.rulings.clear();
                Phase::Thinking
            }
            (Fact::Steered { text, .. }, Phase::Thinking) => {
                self.steers.push(text.clone());
                Phase::Thinking
            }
            (Fact::Compacted { context_tokens, .. }, Phase::Thinking) => {
                self.hooked.remove(&Point::BeforeModel);
                (self.compacted_at, self.context_tokens) = (
                    Some(self.entries.len()),
                    context_tokens.or(self.context_tokens),
                );
                Phase::Thinking
            }
            (Fact::Asked(question), phase) if self.question.is_none() => {
                (self.question, self.questions_asked) =
                    (Some((**question).clone()), self.questions_asked + 1);
                phase
            }
            (Fact::Answered { answer }, _) => {
                let question = self
                    .question
                    .take_if(|question| question.id == answer.question)?;
                let asker = question
                    .lineage
                    .iter()
                    .try_fold(&mut *self, |run, index| run.children.get_mut(*index))?;
                asker.phase = asker.take_ruling(question.subject, answer)?;
                self.phase.clone()
            }
            (Fact::Hooked { point, ruling }, phase) => self.after_hooks(*point, ruling, phase),
            (Fact::Spawned(errands), phase @ Phase::Calling { .. }) => {
                let children: Vec<_> = errands.iter().map(|errand| self.child(errand)).collect();
                self.children.extend(children);
                phase
            }
            (Fact::Within { child, entry }, phase @ Phase::Calling { .. }) => {
                let child = self.children.get_mut(*child)?;
                child.apply((**entry).clone()).ok()?;
                self.is_tainted |= child.is_tainted;
                phase
            }
            (Fact::Voted { vote, .. }, Phase::Grading { .. }) => {
                self.votes.push(vote.clone());
                GRADING
            }
            (Fact::Replied(reply), Phase::Thinking) => self.after_reply(reply),
            (
                Fact::EngineRan {
                    answer,
                    changes,
                    commands,
                    ..
                },
                Phase::Thinking,
            ) => {
                self.changes.extend(changes.clone());
                self.commands.extend_from_slice(commands);
                self.used.steps += 1;
                self.hooked.remove(&Point::BeforeModel);
                match answer.clone() {
                    Ok(answer) => Phase::Answering(answer),
                    Err(how) => Phase::Stopping(Stop::Halted(Halt::EngineFailed { how })),
                }
            }
            (
                Fact::Began,
                Phase::Calling {
                    calls,
                    state: Calls::Ready,
                    then,
                },
            ) => Phase::Calling {
                calls,
                state: Calls::Begun,
                then,
            },
            (
                Fact::ToolReturned {
                    result,
                    changes,
                    commands,
                    memory,
                },
                Phase::Calling {
                    mut calls,
                    state,
                    then,
                },
            ) => {
                self.changes.extend(changes.clone());
                self.commands.extend_from_slice(commands);
                // A hook can refuse the result of a call that worked.
                let kept = memory.as_deref().filter(|_| !result.is_error);
                self.remembered.extend(kept.cloned());
                self.is_tainted |= self.is_outside_result(calls.front()?, result, commands);
                self.collected += usize::from(self.collected < self.children.len());
                self.rulings.clear();
                self.hooked.remove(&Point::BeforeTool);
                self.denial
                    .take_if(|_| state != Calls::Refused || calls.len() == 1);
                let then =
                    self.after_result(&calls.pop_front()?, result, !changes.is_empty(), *then);
                if calls.is_empty() {
                    then
                } else {
                    Phase::Calling {
                        calls,
                        state: state.settled(),
                        then: Box::new(then),
                    }
                }
            }
            (Fact::Told { .. }, Phase::Warning(_)) => Phase::Thinking,
            (Fact::Told { .. }, Phase::Thinking) => {
                self.notes.clear();
                Phase::Thinking
            }
            (Fact::Weighed(weighing), Phase::Deciding) => {
                weighing.stop.map_or(Phase::Continuing, Phase::GivingUp)
            }
            (Fact::Told { restored, .. }, Phase::Continuing) => {
                if let Some(index) = restored {
                    self.changes = self.attempts.get(*index)?.changes.clone();
                }
                self.begin_attempt();
                Phase::Thinking
            }
            (Fact::FellBack { .. }, Phase::Thinking) => {
                self.hooked.remove(&Point::BeforeModel);
                (self.turn, self.repeats, self.changes) =
                    (0, Repeats::default(), self.attempt_began_with.clone());
                (self.fell_back_at, self.compacted_at, self.context_tokens) =
                    (Some(self.entries.len()), None, None);
                Phase::Thinking
            }
            (Fact::Attempted { diff }, Phase::Answering(answer)) => {
                self.attempts.push(Attempt::new(
                    answer,
                    diff.clone(),
                    self.changes.clone(),
                    *at,
                ));
                self.hooked.remove(&Point::AfterRun);
                GRADING
            }
            (
                Fact::Graded {
                    grades,
                    commands,
                    is_last,
                    ..
                },
                Phase::Grading { .. },
            ) => {
                self.is_tainted |= self.is_outside_feedback(grades);
                let known = &mut self.attempts.last_mut()?.grades;
                for grade in grades.iter().cloned() {
                    match known.iter_mut().find(|it| it.id == grade.id) {
                        Some(earlier) => *earlier = grade,
                        None => known.push(grade),
                    }
                }
                if *is_last {
                    self.score();
                }
                self.commands.extend_from_slice(commands);
                (self.trial, self.doom, self.votes, self.rulings) =
                    (None, None, Vec::new(), Vec::new());
                if *is_last { Phase::Deciding } else { GRADING }
            }
            (Fact::Submitted(push), phase @ Phase::Grading { .. }) => {
                self.trial = Some(CiWait {
                    push: push.clone(),
                    since: *at,
                    last_seen: None,
                });
                phase
            }
            (Fact::Waiting { why, .. }, phase) => {
                self.trial
                    .iter_mut()
                    .for_each(|trial| trial.last_seen = Some(why.clone()));
                phase
            }
            (Fact::Decided(stop), _) => Phase::Pushing(stop.clone()),
            (
                Fact::Rebased {
                    commit,
                    changes,
                    diff,
                    branch_point,
                },
                Phase::Pushing(_),
            ) => {
                let answer = self.best()?.answer.clone();
                // One that could not be graded would leave a hole in the errors, and is of no more use.
                self.attempts.retain(|attempt| attempt.error.is_some());
                let pin = self.pin.as_mut()?;
                pin.commit.clone_from(commit);
                if let Some(remote) = pin.remote.as_mut().filter(|_| branch_point.is_some()) {
                    remote.branch_point.clone_from(branch_point);
                }
                (self.changes, self.rebases, self.first_eligible) =
                    (changes.clone(), self.rebases + 1, self.attempts.len());
                self.attempts
                    .push(Attempt::new(answer, diff.clone(), changes.clone(), *at));
                self.hooked.remove(&Point::AfterRun);
                GRADING
            }
            (Fact::Pushed(push), Phase::Pushing(stop)) => {
                self.pushed = Some(push.clone());
                Phase::Proposing(stop, push.clone())
            }
            (Fact::Withheld(why), Phase::Pushing(stop)) => {
                self.withheld = Some(why.clone());
                Phase::Stopping(stop)
            }
            (Fact::Proposed(pull), Phase::Proposing(stop, _)) => {
                self.proposed = Some(pull.clone());
                Phase::Stopping(stop)
            }
            (Fact::Misgraded { problem, .. }, Phase::Grading { tries, .. })
                if tries + 1 < VERDICT_TRIES =>
            {
                Phase::Grading {
                    tries: tries + 1,
                    problem: Some(problem.clone()),
                }
            }
            (Fact::Misgraded { problem, .. }, Phase::Grading { .. }) => {
                Phase::Stopping(Stop::GraderFailed {
                    problem: problem.clone(),
                })
            }
            // A fault comes before a command starts, so that can be tried again.
            (Fact::Faulted { .. }, phase) => phase.settled(),
            (Fact::Ended(ending), phase) => {
                (self.ending, self.question) = (Some(ending.clone()), None);
                phase.settled()
            }
            (Fact::Reopened { .. }, phase) => {
                self.generation += 1;
                (self.ending, self.used, self.unusable_replies) = (None, Allowance::default(), 0);
                (self.repeats, self.drafts) = (Repeats::default(), 0);
                match phase {
                    // It is asked again, and not passed by.
                    Phase::Stopping(Stop::Halted(Halt::Hook { .. })) => {
                        self.hooked.retain(|point| {
                            !matches!(point, Point::BeforeRun | Point::BeforeModel)
                        });
                        Phase::Thinking
                    }
                    Phase::Deciding | Phase::GivingUp(_)
                        if self.unless_barred(Stop::Answered) != Stop::Answered =>
                    {
                        Phase::Continuing
                    }
                    Phase::Stopping(Stop::GraderFailed { .. }) => GRADING,
                    Phase::Stopping(_) => Phase::Warning(Notice::Resumed),
                    phase => phase,
                }
            }
            _ => return None,
        })
    }

    pub(super) fn begin_attempt(&mut self) {
        (self.turn, self.repeats, self.attempt_began_with) =
            (0, Repeats::default(), self.changes.clone());
    }

    fn after_hooks(&mut self, point: Point, ruling: &HookRuling, phase: Phase) -> Phase {
        let HookRuling {
            context,
            arguments,
            refusal,
            failure,
        } = ruling.clone();
        self.hooked.insert(point);
        // What is said before the run must outlast any one conversation.
        if point == Point::BeforeRun {
            &mut self.frame
        } else {
            &mut self.notes
        }
        .extend(context);
        let stopped = |why: &str| Phase::Answering(format!("This attempt was stopped: {why}"));
        match (phase, refusal, failure) {
            (Phase::Calling { calls, .. }, _, Some(why)) => {
                let then = Box::new(stopped(&why));
                (self.denial, self.doom) = (
                    Some(format!("a hook stopped this attempt: {why}")),
                    Some(why),
                );
                Phase::Calling {
                    calls,
                    state: Calls::Refused,
                    then,
                }
            }
            (
                Phase::Calling {
                    mut calls,
                    state,
                    then,
                },
                refusal,
                None,
            ) => {
                calls[0].arguments = arguments.unwrap_or_else(|| calls[0].arguments.clone());
                let state = if refusal.is_some() && point == Point::AfterModel {
                    Calls::Refused
                } else {
                    state
                };
                self.denial = refusal.map(|why| format!("a hook refused this call: {why}"));
                Phase::Calling { calls, state, then }
            }
            (phase, None, None) => phase,
            (Phase::Thinking, Some(why), None) => Phase::Stopping(Stop::Halted(Halt::Hook { why })),
            (phase, _, Some(why)) | (phase, Some(why), None) => {
                self.hooked.remove(&Point::BeforeModel);
                let phase = if let Phase::Answering(_) | Phase::Grading { .. } = phase {
                    phase
                } else {
                    stopped(&why)
                };
                self.doom = Some(why);
                phase
            }
        }
    }

    /// Every attempt afresh, because a later count can show how little an earlier attempt knew.
    fn score(&mut self) {
        let all = || self.attempts.iter().flat_map(|attempt| &attempt.grades);
        let worst = |id: &str| {
            all()
                .filter(|grade| grade.id == id && !grade.is_uncounted)
                .fold(0.0, |worst, grade| grade.error.max(worst))
        };
        let error = |attempt: &Attempt| {
            attempt.grades.iter().fold(0.0, |sum, grade| {
                sum + grade.error
                    + if grade.is_uncounted {
                        worst(&grade.id)
                    } else {
                        0.0
                    }
            })
        };
        let errors: Vec<f64> = self.attempts.iter().map(error).collect();
        self.attempts
            .iter_mut()
            .zip(errors)
            .for_each(|(attempt, error)| attempt.error = Some(error));
    }

    fn after_reply(&mut self, reply: &Reply) -> Phase {
        self.hooked
            .retain(|point| !matches!(point, Point::BeforeModel | Point::AfterModel));
        self.turn += 1;
        self.used.steps += 1;
        let is_empty = reply.calls.is_empty() && reply.text.trim().is_empty();
        let flaw = match reply.finish {
            Finish::CutOff => Some(Notice::CutOff),
            Finish::Complete if is_empty => Some(Notice::Empty),
            Finish::Complete | Finish::Declined | Finish::Paused => None,
        };
        self.unusable_replies = if flaw.is_some() {
            self.unusable_replies + 1
        } else {
            0
        };
        let then = match flaw {
            _ if reply.finish == Finish::Declined => {
                Phase::Stopping(Stop::Halted(Halt::ModelDeclined))
            }
            _ if self.unusable_replies >= UNUSABLE_REPLIES => {
                Phase::Stopping(Stop::Halted(Halt::UnusableReplies))
            }
            _ if reply.finish == Finish::Paused || !reply.calls.is_empty() => Phase::Thinking,
            Some(notice) => Phase::Warning(notice),
            None => Phase::Answering(reply.text.trim().to_owned()),
        };
        if reply.calls.is_empty() {
            return then;
        }
        let state = if matches!(reply.finish, Finish::Complete | Finish::Paused) {
            Calls::Ready
        } else {
            Calls::Refused
        };
        Phase::Calling {
            calls: reply.calls.iter().cloned().collect(),
            state,
            then: Box::new(then),
        }
    }

    fn after_result(
        &mut self,
        call: &ToolCall,
        result: &ToolResult,
        changed_files: bool,
        then: Phase,
    ) -> Phase {
        let (tool, asked) = (call.name.clone(), repeats::identity(call));
        match (tool.as_str(), result.is_error) {
            (ToolName::TODO, false) => self.plan = result.output.to_string(),
            (ToolName::UPDATE_STATE, false) => {
                self.state = Some(call.text("content").unwrap_or_default())
            }
            _ => {}
        }
        self.gaps.retain(|(earlier, _)| *earlier != asked);
        self.gaps
            .extend(result.gaps.iter().map(|gap| (asked.clone(), gap.clone())));
        match (
            self.repeats.note(self.turn, call, result, changed_files),
            then,
        ) {
            (_, then @ (Phase::Stopping(_) | Phase::Answering(_))) | (..repeats::WARN_AT, then) => {
                then
            }
            (repeats::WARN_AT, _) => {
                self.repeated.insert(tool.clone());
                Phase::Warning(Notice::Repeating { tool })
            }
            _ => Phase::Stopping(Stop::Halted(Halt::RepeatedCall { tool })),
        }
    }
}
