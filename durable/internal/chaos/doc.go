// Package chaos has only tests. They run three replicas on a private PostgreSQL
// server, kill, freeze, stop and resize them, restart the server, and then check the
// promise of package durable against everything that the replicas did.
//
// The replicas use the public API and the real lease, so one round of faults takes
// about a minute. The ordinary tests run one round, and make chaos runs many:
// directly, through PgBouncer, and beside a replica of the last release.
package chaos
