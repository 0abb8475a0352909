package replica

import (
	"fmt"
	"testing"

	"github.com/poolhouse/poolhouse/internal/seam"
	"github.com/poolhouse/poolhouse/internal/taskstore"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

func TestPoolIsCrowdedOnlyByALargeBacklogWithTasksOfOthers(t *testing.T) {
	f := &feeder{name: "email", handlers: map[string]*Handler{"task:mail": {}}}
	for _, c := range []struct {
		due   int
		kinds []string
		want  bool
	}{
		{1_000_000, []string{"task:fax", "task:mail"}, true},
		{1_000_000, []string{"task:mail"}, false},
		{10, []string{"task:fax"}, false},
	} {
		backlog := taskstore.Backlog{Backlog: seam.Backlog{Due: c.due}, DueKinds: c.kinds}
		r := &Replica{figures: figures{backlogs: map[string]taskstore.Backlog{"email": backlog}}}
		testkit.Equal(t, fmt.Sprint("crowded by ", c.due, c.kinds), r.isCrowded(f), c.want)
	}
}
