package poolkey

import (
	"fmt"

	"github.com/poolhouse/poolhouse/executor"
)

// Conflict is two keys whose values cannot stand together. Other is nil if the
// second one belongs to something else, such as a schedule's pool.
type Conflict struct {
	Key, Other *Key
	Message    string
}

// Conflicts returns the conflicts in p. Callers skip a conflict if one of its
// values is out of range, since that has been reported already.
func Conflicts(p *Pool) []Conflict {
	var conflicts []Conflict
	if p.Core > p.Max {
		conflicts = append(conflicts, Conflict{Core, Max,
			fmt.Sprintf("core (%d) is above max (%d); lower core or raise max", p.Core, p.Max)})
	}
	if p.AllowCoreTimeout && p.KeepAlive == 0 {
		conflicts = append(conflicts, Conflict{KeepAlive, AllowCoreTimeout,
			"keepAlive is 0, but allowCoreTimeout needs one above 0, such as 60s"})
	}
	if p.Policy == executor.DiscardOldest && p.QueueCapacity == 0 {
		conflicts = append(conflicts, Conflict{Policy, QueueCapacity,
			"policy discard-oldest needs a queue, but queueCapacity is 0; raise it or use policy discard"})
	}
	if p.Breaker.Wait > p.Breaker.MaxWait {
		conflicts = append(conflicts, Conflict{Wait, MaxWait,
			fmt.Sprintf("breaker.wait (%s) is above breaker.maxWait (%s); lower wait or raise maxWait", Wait.Format(p), MaxWait.Format(p))})
	}
	return conflicts
}
