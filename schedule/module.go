package schedule

import (
	"fmt"

	"go.uber.org/fx"

	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/lasthook"
)

// Module fires the configured schedules while the application runs, and provides
// the *[Scheduler]. It needs lifecycle.Module, and a [Job] for each enabled schedule.
//
// Its start hook comes after those of all the jobs' dependencies, so nothing fires before
// they have started. Under lifecycle.Run the hook is the last of all. In an [fx.New] of
// your own, list Module after any [fx.Invoke] that starts a dependency. Firing ends
// before the application's first stop hook.
func Module() fx.Option {
	// The scheduler does not depend on the jobs, so a job may depend on it. This is not
	// an fx.Module, because fx would run its invocation before the application's own.
	return fx.Options(fx.Provide(attach), fx.Supply(moduleListed(true)), fx.Invoke(appendHook))
}

// moduleListed lets a job check for Module without building anything.
type moduleListed bool

type hookInputs struct {
	fx.In
	Scheduler *Scheduler
	Jobs      []job `group:"poolhouse"`
	Lifecycle lasthook.Lifecycle
}

func appendHook(in hookInputs) error {
	jobs := map[string]executor.Task{}
	for _, j := range in.Jobs {
		if _, twice := jobs[j.name]; twice {
			return fmt.Errorf("schedule.Job(%q, ...) is listed twice; a schedule has one job", j.name)
		}
		jobs[j.name] = j.task
	}
	s := in.Scheduler
	if err := s.setJobs(jobs); err != nil {
		return err
	}
	in.Lifecycle.Append(fx.StartHook(s.start))
	return nil
}

// Job gives the schedule with that name its task, built from the application's
// graph. Deps is one dependency, or a struct that embeds [fx.In], which may have
// no other field. The start fails if the configuration has no such schedule.
func Job[Deps any](name string, build func(Deps) executor.Task) fx.Option {
	if build == nil {
		return fx.Error(fmt.Errorf("schedule.Job(%q, ...) was given a nil function", name))
	}
	provide := func(deps Deps) jobOutput { return jobOutput{Job: job{name, build(deps)}} }
	requireModule := func(in jobInputs) error {
		if !in.Listed {
			return fmt.Errorf("schedule.Job(%q, ...) would never run; add schedule.Module()", name)
		}
		return nil
	}
	return fx.Options(fx.Provide(provide), fx.Invoke(requireModule))
}

type job struct {
	name string
	task executor.Task
}

type jobOutput struct {
	fx.Out
	Job job `group:"poolhouse"`
}

type jobInputs struct {
	fx.In
	Listed moduleListed `optional:"true"`
}
