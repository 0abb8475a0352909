// Package executor is one worker pool, modelled on the JDK's ThreadPoolExecutor.
//
// A [Pool] admits a task in this order: below [Settings.Core] it starts a
// worker; else it hands the task to an idle worker or queues it; if the queue
// is full it starts a worker, up to [Settings.Max]; else the [Policy] decides.
//
// An error from a submission means that the task will never run. No error means
// that it ends exactly once: it succeeds, fails, or is reported as dropped, with a
// reason. It runs more than once only under [Retry]. Every [Future] completes.
// Queues are in memory, so this holds while the process lives.
//
// Whatever makes a task wait ([Key], [After], [Retry], [Rate], [Pool.Pause]) does so
// in the queue, where the task holds no worker, is counted, and is seen by a shutdown.
package executor
