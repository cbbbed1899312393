// The shapes that /api answers with. Only the type checker reads this file.

/**
 * @typedef {object} Status
 * @property {Daemon[]} daemons
 * @property {string} nats_version
 * @property {Agent[]} agents
 * @property {{waiting: number, in_hand: number}} queue The sum of the agents' queues.
 * @property {{waiting: number, in_hand: number}} outbox
 * @property {number} approvals
 * @property {number} dead_letters
 * @property {{key: string, text: string, since: string}[]} incidents
 * @property {string[]} telemetry
 * @property {boolean} working
 */

/**
 * @typedef {object} Daemon
 * @property {string} id
 * @property {string} version
 * @property {number} pid
 * @property {string} listen
 * @property {string} role
 * @property {string[]} agents
 * @property {string[]} problems
 * @property {Record<string, string>} warnings
 * @property {{run: string, step: string, since: string}[]} steps
 */

/**
 * @typedef {object} Agent
 * @property {string} name
 * @property {string | null} paused Why it is paused, if it is.
 * @property {boolean} shadow
 * @property {number} waiting
 * @property {number} in_hand
 * @property {string | null} harness
 */

/**
 * @typedef {object} Figures All but `received` count only the runs that have ended.
 * @property {number} received
 * @property {number} runs
 * @property {Record<string, number>} statuses
 * @property {number} graded
 * @property {number} passed
 * @property {number | null} pass_rate
 * @property {number | null} attempts_per_run
 * @property {number} tokens
 * @property {number | null} cost_usd
 */

/** @typedef {Figures & {day: string, agent: string}} Day */
/** @typedef {{since: string, zone: string, total: Figures, agents: Record<string, Figures>, days: Day[]}} Overview */

/**
 * @typedef {object} ModelInput
 * @property {"turn" | "summary" | "intent" | "goal" | "judge" | "review" | "engine"} purpose
 * @property {string} agent
 * @property {string | null} model
 * @property {boolean} answered
 * @property {string | null} missing What could not be rebuilt, and why.
 * @property {string | null} system
 * @property {{name: string, description: string, parameters: object}[]} tools
 * @property {SentMessage[]} messages
 * @property {object | null} schema
 */

/**
 * @typedef {object} SentMessage
 * @property {"user" | "assistant" | "tool"} role
 * @property {string} text
 * @property {{name: string, arguments: string}[]} calls
 * @property {string | null} tool
 * @property {string | null} image
 * @property {object[]} raw
 */

/** @typedef {{input: number, cached_input: number, cache_write: number, output: number, estimated: boolean}} Tokens */

/**
 * @typedef {object} Run
 * @property {string} id
 * @property {string} agent
 * @property {string} thread
 * @property {string} status
 * @property {string | null} stop
 * @property {string | null} stop_reason
 * @property {number[]} errors
 * @property {number | null} best_index
 * @property {number | null} cost_usd
 * @property {Tokens} tokens
 * @property {string} received_at
 * @property {string} request
 * @property {boolean} dry_run
 */

/**
 * @typedef {object} RunParts
 * @property {string | null} harness
 * @property {string | null} commit
 * @property {Attempt[]} attempts
 * @property {Command[]} commands
 * @property {{commit: string, branch: string} | null} pushed
 * @property {{number: number, url: string, state: string} | null} pull_request
 * @property {string | null} diff
 * @property {RunReport | null} report
 * @property {string[]} goal
 * @property {string} plan A to-do list in Markdown, or empty.
 * @property {string | null} answer_so_far What an engine said last in the attempt that it is making.
 * @property {string | null} waits_for An approval's ID.
 * @property {Answer[]} answers
 * @property {string | null} reply
 * @property {{key: string, status: string, error: string | null}[]} deliveries
 * @property {Step[]} steps
 */

/** @typedef {Run & RunParts} RunDetail */
/** @typedef {{answer: string, diff: string, grades: Grade[], error: number | null}} Attempt */

/**
 * @typedef {object} RunReport Its texts are Markdown.
 * @property {string | null} commit
 * @property {string | null} base
 * @property {ReportRow[]} by_code
 * @property {ReportRow[]} opinions
 * @property {string[]} not_checked
 */

/** @typedef {{id: string, outcome: string, result: string, details: {label: string, text: string}[]}} ReportRow */

/**
 * @typedef {object} Grade
 * @property {string} id
 * @property {string} outcome
 * @property {number} error
 * @property {string} reason
 * @property {string} output
 * @property {boolean} base_was_red
 */

/**
 * @typedef {object} Command
 * @property {string} command_id
 * @property {string | null} parent_command_id
 * @property {string[]} command
 * @property {string} cwd
 * @property {string | null} note
 * @property {string} started_at
 * @property {number} duration_ms
 * @property {number | null} exit_code
 * @property {string | null} error
 * @property {string} stdout_tail
 * @property {string} stderr_tail
 */

/**
 * @typedef {object} Step
 * @property {number} number
 * @property {number | null} call The number of the model call that it tells of.
 * @property {boolean} is_cut
 * @property {number[]} path Its attempt, then its model call, counted from 1. Either may be absent.
 *   A sub-agent's step goes on with that sub-agent's number, and then its own path.
 * @property {string[]} within The sub-agents that it is within, from the outside in.
 * @property {string} at
 * @property {number} duration_ms
 * @property {"model" | "engine" | "tool" | "grade" | "feedback" | "note" | "fault"} kind
 * @property {string} title
 * @property {string | null} text
 * @property {boolean} is_error
 * @property {"pending" | "in_progress" | "completed" | "failed" | "unknown" | null} status Of an engine's tool call.
 * @property {number | null} tokens
 * @property {number | null} cost_usd
 */

/**
 * @typedef {object} Approval
 * @property {string} id
 * @property {string} run
 * @property {string} agent
 * @property {string} thread
 * @property {"tool" | "criterion" | "review" | "split" | "publish" | "question" | "repository" | "goal"} kind
 * @property {string} text Markdown.
 * @property {string} requester
 * @property {string[]} approvers Who may decide, besides operators.
 * @property {string} request What the run was asked to do.
 * @property {boolean} approves_on_timeout
 * @property {"always" | "without_note" | "no"} rejection_ends_run
 * @property {string} asked_at
 * @property {string} expires_at
 */

/**
 * @typedef {object} Answer
 * @property {string} question
 * @property {"approved" | "rejected" | "said" | "expired"} verdict
 * @property {string} note
 * @property {string} by
 * @property {string} at
 */

/**
 * @typedef {object} Proposal
 * @property {string} id
 * @property {string} agent
 * @property {string} made_at
 * @property {"open" | "stale" | "accepted" | "rejected" | "rolled_back"} state
 * @property {Finding} finding
 * @property {string} reason A model's words.
 * @property {{kind: "edit", file: string} | {kind: "memory", scope: string}} change
 * @property {string} diff
 * @property {Comparison} trial
 * @property {{diff: string, why: string}[]} tried
 * @property {string | null} pull_request
 * @property {string | null} decided_by
 * @property {string | null} note
 */

/** @typedef {{kind: string, subject: string | null, rate: number, examined: number, runs: string[]}} Finding */
/** @typedef {{value: number, low: number, high: number}} Estimate */
/** @typedef {{better: number, worse: number}} Tally */

/**
 * @typedef {object} Report
 * @property {number} cases
 * @property {Estimate} pass_rate For a judge, its agreement with people.
 * @property {Estimate} first_attempt_pass_rate
 * @property {Estimate} attempts
 * @property {Estimate} tokens
 * @property {Estimate | null} cost_usd
 */

/**
 * @typedef {object} Comparison
 * @property {Report} before
 * @property {Report} after
 * @property {Tally} overall
 * @property {number} p_value
 * @property {Record<string, Tally>} criteria
 */

/**
 * @typedef {object} Version Its totals are of every graded run with its harness.
 * @property {string} harness
 * @property {string} at
 * @property {"folder" | "promotion" | "rollback"} cause
 * @property {string | null} proposal
 * @property {string | null} by
 * @property {number} runs
 * @property {number} passed
 * @property {number} tokens
 * @property {number | null} cost_usd
 */

/** @typedef {{name: string, versions: Version[]}} AgentLog */

/**
 * @typedef {object} BacktestSummary
 * @property {Estimate | null} passed_was_right Null if no run passed.
 * @property {Estimate} solved_rate
 * @property {number} cases
 * @property {number} faults
 * @property {number} solved
 * @property {number} passed
 * @property {number} passed_and_solved
 * @property {number} gained_by_retries
 * @property {number} lost_by_retries
 * @property {number | null} cost_usd_per_solved
 * @property {number | null} tokens_per_solved
 * @property {number | null} seconds_per_solved
 */

/**
 * @typedef {object} BacktestResult
 * @property {string} case
 * @property {string} commit
 * @property {string} subject
 * @property {string} run
 * @property {string} status
 * @property {boolean} solved
 * @property {boolean} false_pass
 * @property {string} why Empty if it is solved.
 * @property {number} attempts
 * @property {number} tokens
 * @property {number | null} cost_usd
 * @property {number} seconds
 * @property {string | null} fault
 */

/**
 * @typedef {object} BacktestHeadline
 * @property {string} id
 * @property {string} agent
 * @property {string} repo
 * @property {string} ended_at
 * @property {number} commits
 * @property {number} cases
 * @property {boolean} is_complete
 * @property {{label: string, summary: BacktestSummary}[]} versions The first is the baseline.
 */

/**
 * @typedef {object} BacktestDetail
 * @property {{label: string, summary: BacktestSummary, results: BacktestResult[]}[]} versions
 * @property {{commit: string, subject: string, reason: string, detail: string}[]} left_out
 * @property {{reason: string, commits: number}[]} left_out_by_reason
 * @property {string | null} recommendation
 * @property {string[]} caveats
 */

/** @typedef {Omit<BacktestHeadline, "versions"> & BacktestDetail} Backtest */

/**
 * @typedef {object} BacktestCase
 * @property {string} backtest
 * @property {string} agent
 * @property {string} commit
 * @property {string} subject
 * @property {string | null} request Null if the case has been removed, as is `true_diff`.
 * @property {string | null} true_diff
 * @property {string[]} hidden_tests
 * @property {(BacktestResult & {version: string, diff: string | null})[]} results
 */

/**
 * @typedef {object} DeadLetter
 * @property {string} id
 * @property {"run" | "reply"} kind
 * @property {string} run
 * @property {string} agent
 * @property {string} thread
 * @property {string} at
 * @property {string} cause
 * @property {string} cure
 * @property {string} text
 */

/**
 * @typedef {object} Schedule
 * @property {string} id
 * @property {string} rule
 * @property {string | null} paused
 * @property {{due: string, result: string, run: string | null} | null} last
 * @property {string[]} next
 */

/** @typedef {{at: string, source: string, place: string, agent: string | null, reason: string, count: number}} Ignored */
/**
 * @typedef {object} AuditEntry
 * @property {string} at
 * @property {string} by
 * @property {string} action
 * @property {string} target
 * @property {"done" | "unchanged" | "refused" | "failed" | "unknown"} outcome
 * @property {string | null} reason
 */

/** @typedef {{section: string, id: string, query: URLSearchParams}} Route */

/**
 * What a page fetches, and how it draws that. It is called again at each poll.
 * @typedef {(route: Route, status: Promise<Status>) => Promise<Element>} Page
 */

export {};
