package durable_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/internal/storage"
	"github.com/poolhouse/poolhouse/internal/storetest"
	"github.com/poolhouse/poolhouse/internal/testkit"
)

func TestAStoredTaskHasTheSettingsUnderItsName(t *testing.T) {
	storetest.OnEach(t, func(t *testing.T, db storetest.Database) {
		statement, hung := durable.Define[int]("email", "statement.monthly"), newGate()
		s := start(t, db, "taskTimeout: 1h, tasks: {statement.monthly: {retry: {attempts: 3, backoff: 0}, taskTimeout: 20ms}}",
			statement.Handle(hung.handle), mail.Handle(func(context.Context, int) error { return errors.New("refused") }))
		testkit.NoError(t, statement.Run(s.ctx, 1))
		s.send(1)

		attempts := map[string]int{}
		for _, task := range awaitStored(t, db.Open(t), 2, storage.Failed) {
			attempts[task.Name] = task.Attempts
		}
		testkit.Equal(t, "attempts", fmt.Sprint(attempts), "map[mail:1 statement.monthly:3]")
		testkit.Mentions(t, hung.cancelled.all()[0], "taskTimeout of 20ms")
	})
}

func TestANameUnderTasksThatIsLikeAHandlersGetsAWarning(t *testing.T) {
	for tasks, want := range map[string]int{"mial: {retry: 2}": 1, "Mail: {retry: 2}": 1, "mail: {retry: 2}, mails: {retry: 3}, report: {retry: 2}": 0} {
		s := inMemory(t, "tasks: {"+tasks+"}", mail.Handle(new(seen[int]).handle))
		testkit.Equal(t, tasks, s.logs.FilterField(zap.String("handler", "mail")).Len(), want)
	}
}
