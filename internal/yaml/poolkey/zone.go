package poolkey

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
)

// localZone is the time package's name for the zone of the process.
const localZone = "Local"

var zone = kind[*time.Location]{
	parse: parseZone, format: formatZone,
	want: "a time zone such as Europe/Berlin or UTC",
}

// utcOffset matches Java's names for a fixed offset, such as GMT+8 and +05:30.
var utcOffset = regexp.MustCompile(`^(?:GMT|UTC)?([-+])(0?\d|1[0-8])(?::?([0-5]\d))?$`)

// loadedZones maps a name to its *time.Location, so that thousands of schedules
// do not each read and keep a copy of their zone.
var loadedZones sync.Map

func parseZone(text string) (*time.Location, error) {
	name := strings.TrimSpace(text)
	if name == localZone {
		return nil, nil
	}
	if parts := utcOffset.FindStringSubmatch(name); parts != nil {
		sign, minutes := parts[1], cmp.Or(parts[3], "00")
		hours, _ := strconv.Atoi(parts[2]) // the pattern admits only digits
		offset, err := time.ParseDuration(fmt.Sprintf("%s%dh%sm", sign, hours, minutes))
		return time.FixedZone(fmt.Sprintf("UTC%s%02d:%s", sign, hours, minutes), int(offset.Seconds())), err
	}
	if location, loaded := loadedZones.Load(name); loaded {
		return location.(*time.Location), nil
	}
	location, err := time.LoadLocation(name)
	if err != nil {
		return nil, errors.New(`check its spelling and case; where the system has no zone database, add import _ "time/tzdata" to the program`)
	}
	loadedZones.Store(name, location)
	return location, nil
}

func formatZone(location *time.Location) string {
	if location == nil {
		return localZone
	}
	return yamlfile.Quote(location.String())
}
