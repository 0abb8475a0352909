// Package configs holds sample configuration files and their JSON Schema.
package configs

import _ "embed" // for app.yaml

//go:embed app.yaml
var app string

// App returns app.yaml, so that the example runs from any folder.
func App() []byte { return []byte(app) }
