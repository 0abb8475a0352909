package sqlengine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/poolhouse/poolhouse/internal/storage"
)

// A pool's row of poolhouse_pool has its pause, the last turn that was dealt of its rate, and the
// highest maxPerKey under which its tasks may have been admitted.

// NotPaused is the condition that the queue $2 may be fetched from.
const NotPaused = `NOT EXISTS (SELECT 1 FROM {schema}poolhouse_pool WHERE name = $2 AND paused)`

// addPool looks first, since a conflict would wait for whoever is changing the row.
func addPool(queue string) Statement {
	return statement(`INSERT INTO {schema}poolhouse_pool (name) SELECT cast($1 AS text)
		WHERE NOT EXISTS (SELECT 1 FROM {schema}poolhouse_pool WHERE name = $1) ON CONFLICT DO NOTHING`, queue).frequent()
}

func (e *engine) SetPaused(ctx context.Context, pool string, paused bool) error {
	return e.run(ctx, e.db.Tasks, statement(`INSERT INTO {schema}poolhouse_pool (name, paused) VALUES ($1, $2)
		ON CONFLICT (name) DO UPDATE SET paused = excluded.paused`, shorten(pool), paused))
}

// deal takes the interval, the time that a burst is worth, the horizon, the turns that are wanted,
// whether they are urgent, MadeUp and KeptFor. A time over a second ahead means that the clock was set back.
const deal = `UPDATE {schema}poolhouse_pool SET (dealt, last_turn_ns, kept_until_ns) = (
		SELECT dealing, CASE WHEN dealing > 0 THEN latest ELSE last_turn_ns END,
			CASE WHEN %[5]t AND dealing > 0 AND latest > clock THEN latest + %[7]d ELSE kept_until_ns END
		FROM (SELECT clock, dealing, earliest + (dealing - 1) * %[1]d AS latest FROM (
			SELECT clock, earliest, CASE WHEN earliest > clock + %[3]d OR NOT %[5]t AND kept_until_ns - clock BETWEEN 1 AND 1000000000 THEN 0
				ELSE {least}(%[4]d, (clock + %[3]d - earliest) / %[1]d + 1) END AS dealing
			FROM (SELECT clock, CASE WHEN last_turn_ns + %[1]d >= clock - %[2]d - %[6]d AND last_turn_ns <= clock + 1000000000
				THEN last_turn_ns + %[1]d ELSE clock - %[2]d END AS earliest FROM (SELECT {now_ms} * 1000000 AS clock) AS a) AS b) AS c) AS d)
	WHERE name = $1 RETURNING dealt, last_turn_ns - {now_ms} * 1000000, kept_until_ns - {now_ms} * 1000000`

func (e *engine) Reserve(ctx context.Context, r storage.Reservation) (storage.Turns, error) {
	var dealt int
	var last, kept time.Duration // from now
	queue, interval := shorten(r.Pool), r.Span(1)
	err := e.run(ctx, e.db.Tasks,
		addPool(queue),
		statement(fmt.Sprintf(deal, interval, r.Span(r.Burst-1), r.Horizon(), r.Turns, r.Urgent, storage.MadeUp, storage.KeptFor), queue).unsynced().
			scan(&dealt, (*int64)(&last), (*int64)(&kept)))
	if err != nil {
		return storage.Turns{}, err
	}
	now := time.Now() // after the reply, so that no turn is early
	turns := storage.Turns{Next: now.Add(last + interval - r.Horizon())}
	if !r.Urgent && kept > 0 {
		turns.Next = now.Add(max(kept, turns.Next.Sub(now)))
	}
	for i := range dealt {
		turns.Times = append(turns.Times, now.Add(max(0, last-time.Duration(i)*interval)))
	}
	slices.Reverse(turns.Times)
	return turns, nil
}

func (e *engine) Unreserve(ctx context.Context, r storage.Reservation) error {
	return e.run(ctx, e.db.Tasks, statement(`UPDATE {schema}poolhouse_pool SET last_turn_ns = last_turn_ns - $2 WHERE name = $1`,
		shorten(r.Pool), int64(r.Span(r.Turns))).unsynced())
}
