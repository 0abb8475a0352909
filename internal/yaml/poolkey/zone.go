package poolkey

import (
	"strings"
	"time"

	"github.com/poolhouse/poolhouse/internal/cron"
	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
)

// localZone is the time package's name for the zone of the process.
const localZone = "Local"

var zone = kind[*time.Location]{
	parse: parseZone, format: formatZone,
	want: "a time zone such as Europe/Berlin or UTC",
}

func parseZone(text string) (*time.Location, error) {
	name := strings.TrimSpace(text)
	if name == localZone {
		return nil, nil
	}
	return cron.LoadZone(name)
}

func formatZone(location *time.Location) string {
	if location == nil {
		return localZone
	}
	return yamlfile.Quote(location.String())
}
