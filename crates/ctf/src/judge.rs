//! Takes a flag through the verifier to a verdict, and into a run's record.

use std::sync::Arc;

use crate::challenge::Logic;
use crate::{Challenge, Ctfd, Queue, Record, RecordError, Run, Status, Verdict, Verifier};

const LOCAL: &str = "local";

/// Grades from a challenge's own answers or, given a queue, on CTFd. Its methods block.
pub struct Judge {
    pub(crate) record: Arc<Record>,
    pub(crate) run: Run,
    queue: Option<Queue>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scrutiny {
    Verify,
    /// A person has overruled the verifier. The lockout and the pace still hold.
    Force,
}

impl Challenge {
    /// A challenge of which only the number is known. The server's description is used.
    pub fn on_ctfd(id: u64) -> Self {
        Self { id: id.to_string(), name: id.to_string(), ctfd_id: Some(id), ..Self::default() }
    }
}

impl Judge {
    pub fn new(record: Arc<Record>, run: Run, queue: Option<Queue>) -> Self {
        Self { record, run, queue }
    }

    pub fn queue(&self) -> Option<&Queue> {
        self.queue.as_ref()
    }

    pub(crate) fn ctfd(&self) -> Option<&Ctfd> {
        self.queue.as_ref().map(|queue| &queue.ctfd)
    }

    pub fn submit(&self, challenge: &Challenge, flag: &str, scrutiny: Scrutiny) -> Result<Verdict, RecordError> {
        let flag = flag.trim();
        // Neither of these belongs in the record.
        if let Some(reason) = Verifier::malformation(flag) {
            return Ok(Verdict::because(Status::Rejected, reason));
        } else if self.ctfd().is_some_and(|ctfd| ctfd.is_given_away_by(flag)) {
            return Ok(Verdict::because(Status::Rejected, "it holds the access token"));
        }
        let objection = |more_description: &str| {
            let verifier =
                Verifier::new(challenge.format.clone(), &format!("{}\n{more_description}", challenge.description));
            let objection = verifier.objection(flag).filter(|_| scrutiny == Scrutiny::Verify);
            objection.map(|reason| format!("{reason}; a person can overrule that with `tinkerbox ctf submit --force`"))
        };
        let note = |judge: &str, verdict: Verdict| {
            self.record.add_verdict(&self.run, &challenge.id, judge, flag, &verdict).map(|()| verdict)
        };
        match &self.queue {
            Some(queue) => {
                let verdict = match number_on(&queue.ctfd, challenge) {
                    Ok(number) => queue.submit(number, flag, objection)?,
                    Err(reason) => Verdict::because(Status::NotGraded, reason),
                };
                note(&queue.ctfd.address().to_string(), verdict)
            }
            None => {
                let _turn = self.record.take_turn(LOCAL)?;
                note(LOCAL, self.grade_locally(challenge, flag, || objection(""))?)
            }
        }
    }

    fn grade_locally(
        &self,
        challenge: &Challenge,
        flag: &str,
        objection: impl FnOnce() -> Option<String>,
    ) -> Result<Verdict, RecordError> {
        let grades = self.record.grades(&self.run, &challenge.id, LOCAL)?;
        let wrong =
            grades.iter().filter(|given| given.status == Status::Incorrect && !given.is_forgiven).count() as u64;
        let left = challenge.attempts.map(|most| most.saturating_sub(wrong));
        let parts = grades.iter().filter(|given| given.status == Status::Partial).map(|given| given.flag.as_str());
        let is_complete = || {
            let mut answers = challenge.answers.iter();
            challenge.logic == Logic::Any
                || answers.all(|answer| parts.clone().chain([flag]).any(|part| answer.accepts(part)))
        };
        Ok(if let Some(earlier) = grades.iter().find(|given| given.flag == flag) {
            Verdict::recorded(earlier.status)
        } else if let Some(reason) = objection() {
            Verdict::because(Status::Rejected, reason)
        } else if !challenge.has_answer() {
            Verdict::because(Status::NotGraded, "the challenge's files hold no answer, and no `--ctfd` was given")
        } else if grades.iter().any(|given| given.status == Status::Correct) {
            Verdict::unchecked()
        } else if left == Some(0) {
            let command = format!("tinkerbox ctf unlock --run {} --challenge {}", self.run.name(), challenge.id);
            Verdict::because(
                Status::Locked,
                format!("the challenge allows no more attempts; a person can lift that with `{command}`"),
            )
        } else if !challenge.answers.iter().any(|answer| answer.accepts(flag)) {
            Verdict { attempts_left: left.map(|left| left - 1), ..Verdict::of(Status::Incorrect) }
        } else {
            Verdict::of(if is_complete() { Status::Correct } else { Status::Partial })
        })
    }
}

/// A challenge that was not pulled is looked up by its title.
fn number_on(ctfd: &Ctfd, challenge: &Challenge) -> Result<u64, String> {
    if let Some(number) = challenge.ctfd_id {
        return Ok(number);
    }
    let mut listed = ctfd.list().map_err(|error| error.to_string())?;
    listed.retain(|listed| challenge.is_titled(&listed.name));
    match &listed[..] {
        [only] => Ok(only.id),
        _ => Err(format!(
            "the server has {} challenges named \"{}\"; give its number as `ctfdId` in rules.json",
            listed.len(),
            crate::excerpt(&challenge.name)
        )),
    }
}
