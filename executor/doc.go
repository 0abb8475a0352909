// Package executor is one worker pool, modelled on the JDK's ThreadPoolExecutor.
//
// A [Pool] admits a task in this order: below [Settings.Core] it starts a
// worker; else it hands the task to an idle worker or queues it; if the queue
// is full it starts a worker, up to [Settings.Max]; else the [Policy] decides.
//
// An error from a submission means that the task will never run. No error means
// that it runs exactly once, or is reported as dropped, with a reason. Every
// [Future] completes. Queues are in memory, so this holds while the process lives.
package executor
