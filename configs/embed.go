// Package configs holds sample configuration files and their JSON Schema.
package configs

import _ "embed" // for app.yaml

//go:embed app.yaml
var app string

// App returns app.yaml, a sample for an order service. Its settings never change, since
// a program that embeds it would no longer start if, say, it gained a schedule.
func App() []byte { return []byte(app) }
