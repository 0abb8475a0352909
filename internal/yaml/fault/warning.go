package fault

// Warning is about something that is legal but unlikely to do what was meant.
// Its message names the fix. Pool is empty unless it is about one pool.
type Warning struct{ Pool, Message string }

// Config stands for *config.Config, whose package imports this one.
type Config interface{ Validate() error }

// WarningsOf returns the warnings that came up while a configuration's files
// were read. Package config sets it, which keeps them out of its public API.
var WarningsOf func(Config) []Warning
