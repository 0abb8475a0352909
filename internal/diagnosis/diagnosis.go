// Package diagnosis is what poolhouse's own packages may do with a health
// report, and users may not.
package diagnosis

import (
	"fmt"

	"github.com/poolhouse/poolhouse/internal/seam"
)

// SnapshotOf returns the snapshot that a health.Report was made from, so that a
// verdict can be shown beside the very figures that led to it. The pools and
// schedules of both are in the same order. The caller must not change it.
//
// Package health sets it, and imports this one, which is why the parameter cannot
// name that type.
var SnapshotOf func(report fmt.Stringer) seam.Snapshot
