//! Green threads. They take turns on one stack, in a fixed order, so that every run is the same.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use super::{ClassId, Fault, Initialization, Machine, Outcome, java};
use crate::Limit;
use crate::heap::{Access, Ref, Slot};
use crate::interpreter::{Frame, Held, Op, Routine};

const MAX_THREADS: usize = 20_000;
/// Slots that all suspended threads may hold together.
const MAX_SAVED_SLOTS: usize = 16 << 20;
/// A wait this long is a wait for ever.
const CENTURY_NANOS: i64 = 100 * 365 * 86_400 * 1_000_000_000;

/// Also the value of the Java thread's `eetop` field while it is alive.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
pub(crate) struct ThreadId(pub(crate) u32);

const MAIN: ThreadId = ThreadId(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(crate) enum Status {
    #[default]
    Running,
    /// Could run, but it is another's turn.
    Yielding,
    Locking(Ref),
    /// In `Object.wait`, with its place in the queue.
    Waiting(Ref, u64),
    Sleeping,
    Parked,
    AwaitingClass(ClassId),
    AwaitingReferences,
    /// At the end of a call from Rust, over which another thread's call is still in progress.
    Returning,
    Ended,
}

impl Status {
    pub(crate) fn is_blocked(self) -> bool {
        !matches!(self, Self::Running | Self::Yielding | Self::Returning | Self::Ended)
    }

    /// The value of the Java thread's `threadStatus` field.
    fn code(self, deadline: Option<i64>) -> i32 {
        let duration = if deadline.is_some() { 0xA1 } else { 0x91 };
        match self {
            Self::Locking(_) => 0x401,
            Self::Waiting(..) => 0x100 | duration,
            Self::Parked => 0x200 | duration,
            Self::Sleeping => 0xE1,
            Self::Ended => 0x2,
            _ => 0x5,
        }
    }
}

#[derive(Default)]
pub(crate) struct Thread {
    pub(crate) object: Ref,
    pub(crate) status: Status,
    pub(crate) deadline: Option<i64>,
    /// What a blocking native method noted for its next execution.
    pub(crate) resumption: Option<usize>,
    pub(crate) has_permit: bool,
    pub(crate) scoped_value_cache: Ref,
    /// One of the library's housekeeping threads, whose timers do not count as progress.
    is_service: bool,
    stack: Vec<Slot>,
    /// Its callers, and last its current frame.
    frames: Vec<Frame>,
    held: Vec<Held>,
}

impl Thread {
    pub(crate) fn wake(&mut self) {
        (self.status, self.deadline) = (Status::Yielding, None);
    }

    /// The instruction of every frame of a suspended thread, innermost first.
    pub(crate) fn trace(&self) -> impl Iterator<Item = u32> {
        self.frames.iter().rev().map(|frame| frame.pc)
    }
}

pub(crate) struct Threads {
    pub(crate) all: BTreeMap<ThreadId, Thread>,
    pub(crate) current: ThreadId,
    /// How many calls from Rust into Java are in progress.
    pub(crate) upcalls: u32,
    pub(crate) next: ThreadId,
    pub(crate) tickets: u64,
    saved_slots: usize,
    is_contended: bool,
}

impl Threads {
    pub(super) fn new() -> Self {
        let (all, next) = ([(MAIN, Thread::default())].into(), ThreadId(MAIN.0 + 1));
        Self { all, current: MAIN, upcalls: 0, next, tickets: 0, saved_slots: 0, is_contended: false }
    }

    pub(crate) fn get(&self, id: ThreadId) -> Option<&Thread> {
        self.all.get(&id)
    }

    pub(crate) fn running(&mut self) -> &mut Thread {
        self.all.entry(self.current).or_default()
    }

    pub(crate) fn is_suspended(&mut self) -> bool {
        self.running().status != Status::Running
    }

    pub(super) fn is_contended(&self) -> bool {
        self.is_contended
    }

    pub(super) fn roots(&self) -> impl Iterator<Item = Ref> {
        self.all.values().flat_map(|thread| {
            let (slots, held) =
                (thread.stack.iter().map(|slot| slot.object()), thread.held.iter().map(|held| held.object));
            slots.chain(held).chain([thread.object, thread.scoped_value_cache])
        })
    }

    /// The threads that a stopped call must not leave behind: those that it started, and those that are busy.
    pub(super) fn unsettled(&self, first_new: ThreadId) -> Vec<ThreadId> {
        let others = self.all.iter().filter(|&(&id, thread)| id != self.current && id != MAIN && !thread.is_service);
        others.filter(|&(&id, thread)| id >= first_new || !thread.status.is_blocked()).map(|(&id, _)| id).collect()
    }
}

/// The life of a thread. Register 0 is for an exception, and each call's frame starts at 1.
pub(super) const LIFE: Routine = Routine {
    ops: &[
        Op::Step(|machine| machine.enter_own_method("run()V")),
        Op::Step(|machine| {
            machine.cpu.now.pc += 2;
            Ok(())
        }),
        Op::Step(|machine| match machine.halt {
            Some(_) => Err(machine.halt_fault()),
            None => machine.enter_own_method("dispatchUncaughtException(Ljava/lang/Throwable;)V"),
        }),
        Op::Step(|machine| machine.enter_own_method("exit()V")),
        Op::Step(Machine::end_thread),
    ],
    handlers: &[(0, 2), (2, 3), (3, 4)],
    frame_size: 1,
};

impl Machine {
    fn enter_own_method(&mut self, method: &str) -> Outcome<()> {
        let method = self.virtual_method(self.cpu.thread, method)?;
        self.enter(1, method, &[self.cpu.thread.into(), self.cpu.get(0)])
    }

    pub(super) fn adopt_main_thread(&mut self, object: Ref) {
        (self.cpu.thread, self.threads.running().object) = (object, object);
        self.set_fields(object, &[("priority", 5.into()), ("eetop", MAIN.0.into())]);
    }

    pub(crate) fn start_thread(&mut self, object: Ref) -> Outcome<()> {
        if self.threads.all.len() >= MAX_THREADS {
            return Err(
                self.error(java::OUT_OF_MEMORY, format!("unable to create native thread: the limit is {MAX_THREADS}"))
            );
        }
        let name = &self[self.class_of(object)].name;
        let is_service = name.starts_with("java/lang/ref/") || &**name == "jdk/internal/misc/InnocuousThread";
        let (id, frames) = (self.threads.next, vec![Frame { pc: self.entry(self.known.thread_life)?, base: 0 }]);
        self.threads.next.0 += 1;
        self.threads.saved_slots += frames.len();
        self.threads
            .all
            .insert(id, Thread { object, status: Status::Yielding, is_service, frames, ..Thread::default() });
        self.set_field(object, "eetop", id.0);
        self.publish_status(id);
        Ok(())
    }

    fn end_thread(&mut self) -> Outcome<()> {
        let object = self.cpu.thread;
        self.release_monitors();
        if self.memory.is_locked(object) && self.halt.is_none() {
            // Whoever holds it may be between seeing that this thread lives and waiting for it.
            return Err(self.suspend(Status::Locking(object)));
        }
        self.set_field(object, "eetop", 0);
        self.notify(object, usize::MAX);
        Err(self.suspend(Status::Ended))
    }

    pub(super) fn release_monitors(&mut self) {
        self.cpu.held.drain(..).for_each(|held| self.memory.unlock(held.object));
    }

    pub(crate) fn thread_of(&mut self, object: Ref) -> Option<&mut Thread> {
        let id = ThreadId(self.field(object, "eetop").int() as u32);
        self.threads.all.get_mut(&id)
    }

    /// Wakes up to `count` of the threads that wait on `object`, longest first.
    pub(crate) fn notify(&mut self, object: Ref, count: usize) {
        let ticket = |thread: &Thread| match thread.status {
            Status::Waiting(on, ticket) if on == object => Some(ticket),
            _ => None,
        };
        let mut waiters: Vec<_> =
            self.threads.all.iter().filter_map(|(&id, thread)| Some((ticket(thread)?, id))).collect();
        waiters.sort_unstable();
        self.charge(self.threads.all.len() as u64 / 8);
        for (_, id) in waiters.into_iter().take(count) {
            if let Some(thread) = self.threads.all.get_mut(&id) {
                (thread.status, thread.deadline) = (Status::Locking(object), None);
            }
            self.publish_status(id);
        }
    }

    pub(super) fn publish_status(&mut self, id: ThreadId) {
        if let Some(&Thread { object, status, deadline, .. }) = self.threads.get(id) {
            let holder = self.field(object, "holder").object().non_null().unwrap_or(object);
            self.set_field(holder, "threadStatus", status.code(deadline));
        }
    }

    pub(crate) fn suspend(&mut self, status: Status) -> Fault {
        self.suspend_for(status, None)
    }

    pub(crate) fn suspend_for(&mut self, status: Status, nanos: Option<i64>) -> Fault {
        let deadline = nanos.filter(|&nanos| nanos < CENTURY_NANOS).map(|nanos| self.now().saturating_add(nanos));
        let thread = self.threads.running();
        (thread.status, thread.deadline) = (status, deadline);
        if status != Status::Yielding {
            self.publish_status(self.threads.current);
        }
        Fault::Suspended
    }

    /// Lets other threads run from within Rust code, by calling an empty method while suspended.
    pub(super) fn wait_in_host(&mut self, status: Status) -> Outcome<()> {
        let nothing = self.link_method(ClassId::default(), "<init>", "()V", 0)?;
        self.suspend(status);
        let outcome = self.call(nothing, &[self.cpu.thread.into()]);
        self.threads.running().status = Status::Running;
        outcome.map(drop)
    }

    fn can_run(&self, id: ThreadId, thread: &Thread, owner: ThreadId, now: i64) -> bool {
        thread.deadline.is_some_and(|deadline| deadline <= now)
            || match thread.status {
                Status::Running | Status::Yielding => true,
                Status::Locking(object) => !self.memory.is_locked(object),
                Status::AwaitingClass(class) => !matches!(self[class].state, Initialization::Running(_)),
                Status::AwaitingReferences => !self.cleared.is_empty(),
                Status::Returning => id == owner,
                Status::Waiting(..) | Status::Sleeping | Status::Parked | Status::Ended => false,
            }
    }

    /// Makes the next thread that can run the current one. `owner` made the innermost call from Rust.
    pub(crate) fn schedule(&mut self, owner: ThreadId) -> Outcome<()> {
        // Each switch refuels, so threads that keep handing over would never reach a checkpoint.
        let _ = self.check_limits();
        while self.halt.is_none() {
            let (now, current, all) = (self.now(), self.threads.current, &self.threads.all);
            let mut in_turn = all.range((Excluded(current), Unbounded)).chain(all.range(..=current));
            let (mut is_contended, mut passed) = (false, 0);
            let next = in_turn.find(|&(&id, thread)| {
                is_contended |= matches!(thread.status, Status::Locking(_));
                passed += 1;
                self.can_run(id, thread, owner, now)
            });
            let next = next.map(|(&id, _)| id);
            let timers = all.values().filter(|thread| !thread.is_service).filter_map(|thread| thread.deadline);
            let wake_at = if next.is_none() { timers.min() } else { None };
            self.threads.is_contended = is_contended;
            self.charge(passed / 16);
            match (next, wake_at) {
                (Some(next), _) => {
                    self.switch_to(next);
                    self.refuel();
                    if self.threads.saved_slots > MAX_SAVED_SLOTS {
                        self.stop(Limit::Memory, "the stacks of the threads are too large");
                    }
                    return Ok(());
                }
                (None, Some(deadline)) => self.pass_time(deadline - now),
                (None, None) => {
                    let status = self.threads.get(owner).map_or(Status::Parked, |thread| thread.status);
                    self.switch_to(owner);
                    self.stop(Limit::Deadlock, "every thread is waiting for another");
                    self.threads.running().status = status;
                }
            }
        }
        self.schedule_unwinding(owner);
        Ok(())
    }

    pub(super) fn switch_to(&mut self, next: ThreadId) {
        if next != self.threads.current {
            self.save_current();
            self.threads.current = next;
            let (cpu, thread) = (&mut self.cpu, self.threads.running());
            let stack = std::mem::take(&mut thread.stack);
            cpu.stack[..stack.len()].copy_from_slice(&stack);
            let saved = stack.len() + thread.frames.len() + thread.held.len();
            cpu.callers.clear();
            cpu.callers.extend(std::mem::take(&mut thread.frames));
            cpu.held.extend(std::mem::take(&mut thread.held));
            (cpu.now, cpu.thread) = (cpu.callers.pop().unwrap_or_default(), thread.object);
            self.threads.saved_slots -= saved;
            // What was linked on the strength of an unfinished initialiser does not hold for another thread.
            let provisional = self.provisional.drain(..).map(|(_, undo)| undo).collect();
            self.undo(provisional);
        }
        let thread = self.threads.running();
        (thread.status, thread.deadline) = (Status::Running, None);
        self.publish_status(next);
    }

    fn save_current(&mut self) {
        if self.threads.running().status == Status::Ended {
            self.threads.all.remove(&self.threads.current);
            return;
        }
        let top = self.cpu.now.base as usize + usize::from(self.frame_size(self.cpu.now));
        self.threads.saved_slots += top + self.cpu.callers.len() + 1 + self.cpu.held.len();
        let (cpu, thread) = (&mut self.cpu, self.threads.running());
        cpu.callers.push(cpu.now);
        thread.stack = cpu.stack[..top].to_vec();
        (thread.frames, thread.held) = (cpu.callers.clone(), cpu.held.drain(..).collect());
    }
}
