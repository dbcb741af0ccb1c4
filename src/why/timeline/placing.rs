//! Gives each wait its site, once its stack has had the chance to arrive.

use super::loops::LoopKey;
use super::site::{Manner, SiteId, hash_of};
use super::site_table::Sighting;
use super::state::Timeline;
use super::thread::ThreadKey;
use super::wait::Wait;
use crate::known_frames::{LockKind, entry_function};
use crate::model::names::family;
use crate::model::{Layer, Tid, Timestamp, WakeContext};

impl Timeline {
    /// Sets the site of a wait that has ended, in the wait and in its thread's history.
    pub fn place(&mut self, thread: &ThreadKey, wait: &mut Wait) {
        self.find_site(thread, wait);
        if let Some(tracked) = self.threads.get_mut(thread.tid) {
            let states = tracked.data.states.since_mut(wait.window.start);
            for state in states.filter(|state| state.activity.is_blocked()) {
                state.site = wait.state.site;
                state.blocked_on = wait.state.blocked_on;
            }
        }
        if let Some(key) = LoopKey::of(thread, wait.file) {
            self.loops.leave(key, thread.tid, wait.state.site, wait.window.end);
        }
        self.count_end(thread, wait);
    }

    /// Does the same for the waits that are under way.
    pub fn place_open_waits(&mut self, end: Timestamp) {
        let open: Vec<_> = self.open_waits(end).filter(|open| open.thread.is_target()).collect();
        for mut open in open {
            self.find_site(&open.thread, &mut open.wait);
            if let Some(tracked) = self.threads.get_mut(open.thread.tid) {
                tracked.data.wait.state.site = open.wait.state.site;
                tracked.data.wait.state.blocked_on = open.wait.state.blocked_on;
            }
        }
    }

    fn find_site(&mut self, thread: &ThreadKey, wait: &mut Wait) {
        let tracked = self.threads.get_mut(thread.tid).filter(|_| wait.state.activity.is_blocked());
        let Some(tracked) = tracked else { return };
        let sighting = Sighting {
            family: family(thread),
            registers: wait.registers,
            manner: Manner {
                activity: wait.state.activity,
                call: wait.state.blocked_on.call,
                file: wait.file.map(|file| file.kind),
                awaits_room: wait.file.is_some_and(|file| file.awaits_room),
                cause: wait.state.blocked_on.cause,
            },
            length: wait.blocked,
            stack: wait.state.stack.as_ref(),
        };
        let is_first = tracked.data.sites.anchor.is_none();
        let Some(id) = self.sites.find(&mut tracked.data.sites, &sighting) else { return };
        // A wait that was open at an earlier report has been counted.
        let is_counted = wait.state.site.replace(id) == Some(id);
        let Some(site) = self.sites.get_mut(id) else { return };
        wait.state.blocked_on.cause = site.manner.cause;
        site.is_used_in_window = true;
        if site.is_passed_in_turn() {
            self.locks.adopt_into_own_lock(site, thread.tid, wait);
        }
        // Only a stack shows that a wait inside a runtime is for the end of a pause.
        let is_paused = self
            .locks
            .get(site.lock)
            .is_some_and(|known| known.kind() == LockKind::Pause && known.is_seen_by_stacks());
        let is_told =
            self.locks.get(wait.state.blocked_on.lock).is_some_and(|own| own.is_named_by_class());
        if is_paused && !is_told && wait.state.stack.is_none() {
            wait.state.blocked_on.lock = site.lock;
        }
        // A program's own lock shows only in the waits that have a stack.
        let awaited = self.locks.get(wait.state.blocked_on.lock);
        if self.locks.get(site.lock).is_none_or(|known| known.kind() != LockKind::Custom) {
            site.lock = awaited.map(|lock| lock.id).or(site.lock);
        }
        if !is_counted {
            let turn = wait.file.and_then(|file| file.turn);
            site.usage.waits += 1;
            site.usage.on_tcp += u64::from(turn.is_some());
            site.usage.after_asking += u64::from(wait.follows_request());
            if site.usage.waits.is_power_of_two() {
                self.sites.unsettled.push(id);
            }
        }
        if is_first {
            self.note_origin(thread, wait, id);
        }
    }

    /// Threads that were given a name, or that a language's function starts, are told apart by that.
    /// Others may all begin in one function of the program's, whatever their jobs.
    fn note_origin(&mut self, thread: &ThreadKey, wait: &Wait, site: SiteId) {
        let Some(entry) = wait.state.stack.as_deref().and_then(entry_function) else { return };
        let leader = thread.pid.and_then(|pid| self.threads.get(Tid(pid.0)));
        let is_named = leader.is_some_and(|leader| leader.thread.comm != thread.comm);
        if is_named || entry.layer == Layer::Managed {
            self.sites.add_origin(hash_of(&(thread.pid, family(thread), &entry.name)), site);
        }
    }

    fn count_end(&mut self, thread: &ThreadKey, wait: &Wait) {
        let Some(id) = wait.state.site else { return };
        let waker = wait.state.waker.and_then(|waker| self.threads.get(waker));
        let is_by_fellow = waker.is_some_and(|waker| waker.data.sites.has(id));
        let Some(site) = self.sites.get_mut(id) else { return };
        let usage = &mut site.usage;
        usage.ended_by_thread += u64::from(wait.state.waker.is_some());
        usage.ended_by_interrupt += u64::from(wait.woken_in.is_some_and(WakeContext::is_interrupt));
        let predecessor = usage.last_woken.replace(thread.tid);
        usage.ended_by_predecessor +=
            u64::from(predecessor.is_some() && predecessor == wait.state.waker);
        usage.ended_by_fellow += u64::from(is_by_fellow);
        usage.ended_by_answer += u64::from(wait.arrival.is_some_and(|arrival| arrival.is_answer));
        usage.ended_by_client += u64::from(wait.is_ended_by_client);
        if wait.is_ended_by_client && usage.ended_by_client == 1 {
            self.sites.unsettled.push(id);
        }
    }
}
