package sizing

import (
	"testing"
	"time"

	"github.com/poolhouse/poolhouse/internal/testkit"
)

func TestWorkersRoundsUpOnlyWhatIsNotWhole(t *testing.T) {
	testkit.Equal(t, "100/s × 70 ms", Workers(100, 70*time.Millisecond), 7)
	testkit.Equal(t, "340/s × 70 ms", Workers(340, 70*time.Millisecond), 24)
	testkit.Equal(t, "0.1/s × 30 s", Workers(0.1, 30*time.Second), 3)
}
