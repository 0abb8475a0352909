package poolkey

import (
	"cmp"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
)

// Service has the fields of config.Config that belong to no pool or schedule.
type Service struct {
	Default                  string
	GracePeriod              time.Duration
	Store, StoreSchema       string
	KeepFailed, KeepFinished time.Duration
}

func (*Service) isTarget() {}

// WithDefaults fills in the settings of the store that are not set.
func (s Service) WithDefaults() Service {
	s.Store = cmp.Or(s.Store, "sqlite:poolhouse.db")
	s.StoreSchema = cmp.Or(s.StoreSchema, "poolhouse")
	s.KeepFailed = cmp.Or(s.KeepFailed, 7*day)
	s.KeepFinished = cmp.Or(s.KeepFinished, day)
	return s
}

// ReportingTime is the end of gracePeriod, which a shutdown keeps for reporting lost work.
const ReportingTime = 2 * time.Second

// The keys that stand directly under executors.
var (
	Default      = define("default", func(s *Service) *string { return &s.Default }, defaultPool)
	GracePeriod  = define("gracePeriod", func(s *Service) *time.Duration { return &s.GracePeriod }, timeout)
	Store        = define("store", func(s *Service) *string { return &s.Store }, storeURL)
	StoreSchema  = define("storeSchema", func(s *Service) *string { return &s.StoreSchema }, schemaName)
	KeepFailed   = define("keepFailed", func(s *Service) *time.Duration { return &s.KeepFailed }, period)
	KeepFinished = define("keepFinished", func(s *Service) *time.Duration { return &s.KeepFinished }, period)

	ServiceKeys = newTable(Default, GracePeriod, Store, StoreSchema, KeepFailed, KeepFinished)
)

var (
	defaultPool = kind[string]{
		parse: parseTrimmed, format: yamlfile.Quote,
		want: "the name of a pool (the settings that all pools share go under defaults)",
	}
	storeURL = kind[string]{
		parse: parseTrimmed, check: checkStore, secret: true,
		format: func(url string) string { return yamlfile.Quote(fault.Redact(url)) },
		want:   "sqlite: and the path of a file, or a URL that starts with postgres://",
	}
	schemaName = kind[string]{
		parse: parseTrimmed, format: yamlfile.Quote, check: checkSchema,
		want: "a name of up to 46 letters (A to Z), digits and _, which starts with neither a digit nor pg_",
	}
)

// A scheme may name a client library, as SQLAlchemy's do. Settings without one are libpq's.
var (
	sqliteURL   = regexp.MustCompile(`^(?i:sqlite3?(\+\w+)?|file):`)
	postgresURL = regexp.MustCompile(`^((?i:postgres(ql)?(\+\w+)?)://|[a-z_]+\s*=)`)
)

// DatabaseOf returns "sqlite", "postgres" or, if the store's URL is for neither, "".
func DatabaseOf(url string) string {
	switch {
	case sqliteURL.MatchString(url):
		return "sqlite"
	case postgresURL.MatchString(url):
		return "postgres"
	}
	return ""
}

// checkStore looks only at the kind of database. The rest of a URL is for its driver to judge.
func checkStore(url string) error {
	switch {
	case url == "sqlite:":
		return errors.New("the path is missing")
	case DatabaseOf(url) != "":
		return nil
	case strings.HasPrefix(url, "jdbc:"):
		return errors.New(`remove "jdbc:" from its start`)
	case strings.HasPrefix(url, "-"):
		return errors.New(`it starts with "-"; a placeholder's default follows ":" alone, not a shell's ":-"`)
	default:
		return errNoHint
	}
}

// PostgreSQL's names have 63 bytes, of which River needs 17 for the channels
// that it names after the schema.
var identifier = regexp.MustCompile(`^[A-Za-z_]\w{0,45}$`)

func checkSchema(name string) error {
	if !identifier.MatchString(name) || strings.HasPrefix(name, "pg_") {
		return errNoHint
	}
	return nil
}
