package postgres

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/poolhouse/poolhouse/internal/yaml/fault"
)

const (
	// taskConnections is the default for the URL's pool_max_conns.
	taskConnections = 8
	// The defaults for connect_timeout. With several hosts, a heartbeat must have time to try another.
	connectTimeout, connectTimeoutOfMany = 10 * time.Second, 3 * time.Second
)

var (
	scheme = regexp.MustCompile(`^[\w+]+://`)
	// asyncpgMode is how asyncpg spells sslmode.
	asyncpgMode = regexp.MustCompile(`([?&])ssl=(disable|allow|prefer|require|verify-ca|verify-full)\b`)
	// hostWithPort is how SQLAlchemy lists several hosts.
	hostWithPort = regexp.MustCompile(`^[^:/]+:\d+$`)
	// forConnecting matches the options that say where or how safely to connect.
	forConnecting = regexp.MustCompile(`^(ssl|gss|hostaddr$|requirepeer$|load_balance_hosts$)`)
	ownMaxConns   = regexp.MustCompile(`\bpool_max_conns\s*=`)
)

// A password with a character that needs escaping spills into the other parts of a URL,
// which errors and logs show. So these two quote nothing.
var (
	errMalformedURL = errors.New("the URL is not of the form postgres://user:password@host:port/database; " +
		"in a password, write @ as %40, / as %2F, ? as %3F, # as %23, % as %25 and a space as %20")
	errMalformedSettings = errors.New("the settings are not of the form host=db user=shop password='two words', " +
		"with spaces between them and a value for each")
)

// parse reads the URL as pgx does, once the spellings of other languages' clients are gone.
func parse(storeURL, schema string) (_ *pgxpool.Config, warnings []string, _ error) {
	malformed := errMalformedSettings
	if prefix := scheme.FindString(storeURL); prefix != "" {
		if malformed = errMalformedURL; passwordSpills(storeURL[len(prefix):]) {
			return nil, nil, malformed
		}
		storeURL = "postgres://" + asyncpgMode.ReplaceAllString(storeURL[len(prefix):], "${1}sslmode=$2")
	}
	settings, err := pgxpool.ParseConfig(storeURL)
	if refusal, isRefusal := errors.AsType[*pgconn.ParseConfigError](err); isRefusal {
		refusal.ConnString = ""
		if reason := strings.TrimPrefix(refusal.Error(), "cannot parse ``: "); !strings.HasPrefix(reason, "failed to parse as") {
			return nil, nil, fmt.Errorf("the URL has a port or an option that pgx cannot use: %s", fault.Redact(reason))
		}
	}
	if err != nil {
		return nil, nil, malformed
	}
	server := settings.ConnConfig
	switch {
	case strings.Contains(server.Host+server.User+server.Database, "="), strings.Contains(server.User, ":") && server.Password == "":
		return nil, nil, malformed // a password has run into a setting that is shown
	case hostWithPort.MatchString(server.Host):
		return nil, nil, errors.New("a host option has a port; list the hosts as in postgres://user:password@host1:5432,host2:5432/database")
	}

	hasMaxConns := ownMaxConns.MatchString(storeURL)
	if !hasMaxConns {
		settings.MaxConns = taskConnections
	}
	timeout := connectTimeout
	if len(splitHosts(server)) > 1 {
		if timeout = connectTimeoutOfMany; server.ValidateConnect == nil {
			server.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite // a standby is of no use
		}
	}
	if server.ConnectTimeout == 0 {
		server.ConnectTimeout = timeout
	}
	server.DefaultQueryExecMode = pgx.QueryExecModeExec // the one that prepares nothing
	warnings, err = dropForeignOptions(server.RuntimeParams, schema, hasMaxConns)
	return settings, warnings, err
}

// passwordSpills reports whether a URL, given from after its //, has an @ that
// neither ends its user and password nor is in the value of an option.
func passwordSpills(rest string) bool {
	address, options, _ := strings.Cut(rest, "?")
	for option := range strings.SplitSeq(options, "&") {
		if name, _, _ := strings.Cut(option, "="); strings.Contains(name, "@") {
			return true
		}
	}
	at := strings.LastIndexByte(address, '@')
	return at >= 0 && strings.ContainsAny(address[:at], "@/#")
}

// clientsOwn are options that tune another client: Prisma, Rails, asyncpg, node-postgres or libpq.
var clientsOwn = strings.Fields(`schema connection_limit pgbouncer pool_timeout socket_timeout statement_cache_size
	max_connection_lifetime max_idle_connection_lifetime supa
	pool max_connections min_connections encoding timeout checkout_timeout idle_timeout reaping_frequency prepared_statements
	statement_limit advisory_locks schema_search_path min_messages reconnect
	prepared_statement_cache_size uselibpqcompat
	fallback_application_name keepalives keepalives_idle keepalives_interval keepalives_count tcp_user_timeout sslcompression`)

// dropForeignOptions takes out the options that pgx would pass on to the server, which
// would refuse them. Those that secure a connection are never dropped.
func dropForeignOptions(options map[string]string, schema string, hasMaxConns bool) (warnings []string, err error) {
	for _, option := range slices.Sorted(maps.Keys(options)) {
		switch {
		case option == "schema" && options[option] != schema:
			warnings = append(warnings, fmt.Sprintf("the URL's schema has no effect on the store, whose tables are in %q; executors.storeSchema changes that", schema))
		case (option == "connection_limit" || option == "pool") && !hasMaxConns:
			warnings = append(warnings, fmt.Sprintf("the URL's %s has no effect on the store; pool_max_conns limits its connections", option))
		}
		if slices.Contains(clientsOwn, option) || option == "gssencmode" && options[option] != "require" {
			delete(options, option)
		} else if forConnecting.MatchString(option) {
			return nil, fmt.Errorf("pgx does not know the URL's %s; use host, and for TLS use sslmode, sslrootcert, sslcert and sslkey", fault.Quote(option))
		}
	}
	return warnings, nil
}

// locationOf returns the URL without its password and options.
func locationOf(settings *pgx.ConnConfig) string {
	var hosts []string
	for _, host := range splitHosts(settings) {
		hosts = append(hosts, net.JoinHostPort(host.Host, strconv.Itoa(int(host.Port))))
	}
	location := url.URL{Scheme: "postgres", User: url.User(settings.User), Host: strings.Join(hosts, ","), Path: settings.Database}
	return location.String()
}
