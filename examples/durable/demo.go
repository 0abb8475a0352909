package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

// longestSilence is twice the time in which a dead worker's tasks restart.
const longestSilence = time.Minute

// newOrders returns orders whose IDs differ from those of an earlier run on the same store.
func newOrders(count int) []order {
	orders, run := make([]order, count), rand.Text()[:6]
	for i := range orders {
		orders[i] = order{ID: fmt.Sprintf("%s-%d", run, i+1)}
	}
	return orders
}

// demonstrate starts the workers, and kills the one that sends the mail a quarter
// of the way through. It returns when every order has had its mail.
func demonstrate(ctx context.Context, orders []order, replicas int) error {
	ctx, stop := context.WithCancel(ctx)
	workers := &workers{sent: make(chan mail)}
	defer workers.running.Wait()
	defer stop()
	for range replicas {
		if err := workers.start(ctx); err != nil {
			return err
		}
	}

	copies := map[string]int{}
	for _, o := range orders {
		copies[o.ID] = 0
	}
	var arrived, repeats int
	var killed time.Time
	for arrived < len(orders) {
		var m mail
		select {
		case m = <-workers.sent:
		case <-time.After(longestSilence):
			return fmt.Errorf("%d of %d mails were never sent", len(orders)-arrived, len(orders))
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if _, ours := copies[m.order]; !ours {
			continue
		}
		if copies[m.order]++; copies[m.order] > 1 {
			repeats++
			continue
		}
		if arrived++; arrived == len(orders)/4 {
			time.Sleep(100 * time.Millisecond) // so that it is in the middle of its next mails
			if err := m.worker.Kill(); err != nil {
				return err
			}
			killed = time.Now()
			fmt.Printf("Killed worker %d with SIGKILL after %d mails. Those that it was sending restart when its lease has run out.\n", m.worker.Pid, arrived)
			if err := workers.start(ctx); err != nil {
				return err
			}
		}
	}
	fmt.Printf("All %d mails were sent, the last one %v after the kill. None was lost, and %d went out twice.\n",
		arrived, time.Since(killed).Round(time.Second), repeats)
	return nil
}

// workers are copies of this program. Each prints the order of every mail that it sends.
type workers struct {
	sent    chan mail
	running sync.WaitGroup
}

type mail struct {
	order  string
	worker *os.Process
}

// start starts a worker, which gets SIGTERM when ctx ends.
func (w *workers) start(ctx context.Context) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	worker := exec.CommandContext(ctx, program, "-worker")
	worker.Stderr = os.Stderr
	worker.Cancel = func() error { return worker.Process.Signal(syscall.SIGTERM) }
	worker.WaitDelay = 5 * time.Second
	output, err := worker.StdoutPipe()
	if err != nil {
		return err
	}
	if err := worker.Start(); err != nil {
		return err
	}
	fmt.Printf("Started worker %d.\n", worker.Process.Pid)
	w.running.Go(func() {
		for lines := bufio.NewScanner(output); lines.Scan(); {
			select {
			case w.sent <- mail{lines.Text(), worker.Process}:
			case <-ctx.Done():
			}
		}
		_ = worker.Wait() // a worker logs its own errors, and one is killed on purpose
	})
	return nil
}
