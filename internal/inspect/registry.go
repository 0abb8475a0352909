package inspect

// OfRegistry returns the inside of a *registry.Registry. Package registry sets it.
var OfRegistry func(registry interface{ Names() []string }) Registry

// Registry is the inside of a registry.Registry.
type Registry interface {
	// Observe times the tasks of every pool, present and future, until stop is called.
	Observe() (stop func())
	// LogRefusal logs, throttled, a submission that failed for a reason that no
	// pool has logged.
	LogRefusal(pool string, err error)
}
