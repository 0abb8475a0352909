package executor

// deferred is work decided under the locks and done after them, because it is
// slow or calls the user's code.
type deferred struct {
	wake      *worker // linked by nextToWake
	warning   string
	terminate bool
}

func (p *Pool) lock() {
	p.mu.Lock()
	p.lockGate()
}

// lockGate takes the second lock, for a holder of mu.
func (p *Pool) lockGate() {
	p.gate.mu.Lock()
	p.queue.plain.catchUp()
}

// unlock restores the rules listed in Pool, then releases both locks. Callers
// just make their change and leave its consequences to this.
func (p *Pool) unlock() {
	p.dispatchLocked()
	if p.blocked.Len() > 0 {
		p.admitBlockedLocked()
	}
	p.retireIdleLocked()
	p.setAlarmLocked()
	p.notifyWatchersLocked()
	p.tidyIfDoneLocked()
	p.gate.credit = p.creditLocked()
	p.swapAllowed = p.blocked.Len() == 0 && p.workers.Len() <= p.settings.Max && p.settings.QueueTimeout == 0

	todo := p.onUnlock
	p.onUnlock = deferred{}
	p.gate.mu.Unlock()
	p.mu.Unlock()

	wakeAll(todo.wake)
	if todo.warning != "" {
		p.log.warn(todo.warning)
	}
	if todo.terminate {
		p.terminate()
	}
}

// dispatchLocked gives queued tasks to idle workers, and to new ones up to core.
func (p *Pool) dispatchLocked() {
	for (p.idle.Len() > 0 || p.understaffedLocked()) && p.queue.runnable() {
		if p.reportDropsAside(p.expireLocked()); p.queue.runnable() {
			p.handOffLocked(p.queue.pop(), p.idle.Len() == 0)
		}
	}
}

// understaffedLocked reports whether any task that can run deserves a new worker.
func (p *Pool) understaffedLocked() bool {
	return p.workers.Len() < max(p.settings.Core, 1)
}

// creditLocked counts the plain tasks that placeLocked would queue from here on.
// Only a holder of both locks can make that number fall.
func (p *Pool) creditLocked() int {
	s := &p.settings
	switch {
	case p.idle.Len() > 0, p.understaffedLocked(), s.Growth == Eager && p.workers.Len() < s.Max:
		return 0 // the next task goes to a worker
	case p.state != Running, s.Order != FIFO, p.drain.begun:
		return 0 // it is refused, ranked, or timed for the drain
	case s.QueueTimeout > 0 && p.queue.len() == 0:
		return 0 // it must set the alarm
	}
	return s.QueueCapacity - p.queue.len()
}
