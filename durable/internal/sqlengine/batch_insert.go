package sqlengine

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/poolhouse/poolhouse/internal/storage"
)

// A batch's source may be slow and long, so no transaction is open while it is read. The arguments go to
// poolhouse_chunk, where nothing looks at them. One transaction then completes the batch, by giving it
// a total. On a server that also unpacks every chunk into tasks. SQLite's one writer would be taken for too
// long, so there each chunk has its own transaction, and the upkeep unpacks those that the submitter leaves.

// chunk is the arguments of some members, as a JSON array of strings.
type chunk struct {
	text    string
	members int
}

// chunksOf yields at least one chunk, unless there is an error.
func chunksOf(members iter.Seq2[[]byte, error]) iter.Seq2[chunk, error] {
	const bytesAtOnce = 1 << 20
	return func(yield func(chunk, error) bool) {
		all, size := []string{}, 0
		for args, err := range members {
			if err != nil {
				yield(chunk{}, err)
				return
			}
			if len(all) == membersAtOnce || size >= bytesAtOnce {
				if !yield(chunk{jsonList(all), len(all)}, nil) {
					return
				}
				all, size = all[:0], 0
			}
			all, size = append(all, string(args)), size+len(args)
		}
		yield(chunk{jsonList(all), len(all)}, nil)
	}
}

// newBatch is a batch that is being stored.
type newBatch struct {
	*engine
	each  storage.Task
	write writer

	id, followUp  int64
	chunks, total int
	begun, stored bool // between the two, there is something to undo
}

func (e *engine) InsertBatch(ctx context.Context, each storage.Task, members iter.Seq2[[]byte, error]) (id int64, err error) {
	b, chunks := &newBatch{engine: e, each: each}, chunksOf(members)
	if each.Tx != nil {
		chunks = spooled(chunks)
	}
	defer b.undo(ctx) // also if the source panics
	for c, err := range chunks {
		if err = cmp.Or(err, context.Cause(ctx)); err == nil && b.id == 0 {
			err = b.begin(ctx)
		}
		if err == nil {
			err = b.add(ctx, c)
		}
		if err != nil {
			return 0, err
		}
	}
	if err := b.complete(ctx); err != nil {
		return 0, err
	}
	return b.id, nil
}

// send is not cancelled with ctx, which would leave it unknown what was done.
func (b *newBatch) send(ctx context.Context, statements ...Statement) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), longestStep+time.Duration(len(statements))*time.Second)
	defer cancel()
	return b.write(ctx, statements...)
}

func (b *newBatch) begin(ctx context.Context) (err error) {
	if b.write, err = b.writerFor(ctx, b.each.Tx); err != nil {
		return err
	}
	if b.each.Tx != nil { // the application may commit after an error
		if err := b.send(ctx, statement(`SAVEPOINT poolhouse_batch`)); err != nil {
			return err
		}
	}
	b.begun = true
	var statements []Statement
	for _, id := range []*int64{&b.id, &b.followUp} {
		for _, query := range b.db.Dialect.NewID {
			statements = append(statements, statement(query).scan(id))
		}
	}
	return b.send(ctx, statements...)
}

// add also sets ended_ms, which for a batch without a total is when its submitter was last heard of.
func (b *newBatch) add(ctx context.Context, c chunk) error {
	touch := statement(`UPDATE {schema}poolhouse_batch SET ended_ms = {now_ms} WHERE id = $1`, b.id)
	if b.chunks == 0 {
		route := columnsOf(storage.Route{Pool: b.each.Pool, Name: b.each.Name})
		_, _, key := keyOf(b.each)
		touch = statement(`INSERT INTO {schema}poolhouse_batch (id, follow_up, queue, kind, envelope, due, key, created_ms, ended_ms)
			VALUES ($1, $2, $3, $4, $5, $6, $7, {now_ms}, {now_ms})`,
			b.id, b.followUp, route.Queue, route.Kind, envelopeOf(b.each).seal(), dueText(b.each.Due), hex.EncodeToString(key))
	}
	b.chunks, b.total = b.chunks+1, b.total+c.members
	return b.send(ctx, touch, statement(`INSERT INTO {schema}poolhouse_chunk VALUES ($1, $2, $3)`, b.id, b.chunks, c.text))
}

func (b *newBatch) complete(ctx context.Context) error {
	d, found := b.db.Dialect, false
	statements := []Statement{
		statement(`UPDATE {schema}poolhouse_batch SET total = cast($1 AS bigint), ended_ms = CASE WHEN cast($1 AS bigint) = 0 THEN {now_ms} END
			WHERE id = $2 RETURNING true`, b.total, b.id).scan(&found),
	}
	if task := b.each.FollowUp; task != nil {
		content, route := envelopeOf(*task), columnsOf(storage.Route{Pool: task.Pool, Name: task.Name})
		content.Follows = b.id
		statements = append(statements, statement(`INSERT INTO {schema}river_job (id, queue, kind, args, state, max_attempts, created_at, scheduled_at)
			SELECT follow_up, cast($1 AS text), cast($2 AS text), `+fmt.Sprintf(d.JSON, "$3")+`, 'pending', 32767, {now}, {now}
			FROM {schema}poolhouse_batch WHERE id = $4`, route.Queue, route.Kind, content.seal(), b.id))
	}
	together := b.chunksTogether()
	statements = append(statements, slices.Repeat(inOrder(d.Unpack, b.id), together)...)
	if b.total == 0 {
		statements = append(statements, statement(d.followUp(`SELECT cast($1 AS bigint)`), b.id))
	}
	if b.each.Tx != nil {
		statements = append(statements, statement(`RELEASE SAVEPOINT poolhouse_batch`))
	}
	if err := b.send(ctx, statements...); err != nil {
		return err
	} else if !found {
		return errors.New("its source yielded nothing for so long that the store took the batch for abandoned")
	}
	b.stored = true
	if together < b.chunks && b.each.Tx == nil {
		_ = b.unpackRest(context.WithoutCancel(ctx), b.id) // the batch is stored, and the upkeep reports what it cannot unpack
	}
	return nil
}

// chunksTogether returns how many chunks the transaction that completes the batch unpacks.
func (b *newBatch) chunksTogether() int {
	switch {
	case b.Remote():
		return b.chunks
	case b.each.Tx == nil:
		return 1
	case b.each.Key != nil: // the key's next task must come after all of them
		return b.chunks
	default:
		return min(b.chunks, 100) // a second or two
	}
}

// undo leaves a batch alone if it was completed, and only the reply was lost. If undo fails, the upkeep does it later.
func (b *newBatch) undo(ctx context.Context) {
	switch {
	case !b.begun || b.stored:
	case b.each.Tx != nil:
		_ = b.send(ctx, statement(`ROLLBACK TO SAVEPOINT poolhouse_batch`), statement(`RELEASE SAVEPOINT poolhouse_batch`))
	default:
		_ = b.send(ctx, statement(`DELETE FROM {schema}poolhouse_batch WHERE id = $1 AND total IS NULL`, b.id),
			statement(`DELETE FROM {schema}poolhouse_chunk WHERE batch = $1 AND NOT EXISTS (SELECT 1 FROM {schema}poolhouse_batch WHERE id = $1)`, b.id))
	}
}

// unpackRest is for a batch that is complete.
func (e *engine) unpackRest(ctx context.Context, batch int64) (err error) {
	for more := true; more && err == nil; {
		more = false
		statements := inOrder(e.db.Dialect.Unpack, batch)
		statements[len(statements)-1] = statements[len(statements)-1].scan(&more)
		err = e.inTurn(ctx, statements...)
	}
	return err
}
