package lifecycle

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
)

const (
	pollInterval = 250 * time.Millisecond
	// quietPolls is how often files must be found unchanged before they are
	// trusted, so that one being written or replaced is left alone.
	quietPolls = 4
)

// Watch applies the configuration in paths, as [config.Load] reads them, about
// a second after they last changed: see [registry.Registry.Apply]. Files that
// are bad or missing change nothing, and are logged once.
//
// It compares contents by path, so it follows an editor's rename and a Kubernetes
// ConfigMap's symlink swap. The files replace any changes that were made to the
// configuration in code.
func Watch(paths ...string) fx.Option {
	if len(paths) == 0 {
		return fx.Error(errors.New("lifecycle.Watch was given no file"))
	}
	paths = slices.Clone(paths)
	return fx.Invoke(func(h *holder, lc fx.Lifecycle) {
		ctx, cancel := context.WithCancel(context.Background())
		done := make(chan struct{})
		lc.Append(fx.Hook{
			OnStart: func(context.Context) error {
				go func() {
					defer close(done)
					h.watch(ctx, paths)
				}()
				return nil
			},
			OnStop: func(stop context.Context) error {
				cancel()
				select {
				case <-done:
				case <-time.After(pollInterval): // a hung file system must not cost the drain its time
				case <-stop.Done():
				}
				return nil
			},
		})
	})
}

func (h *holder) watch(ctx context.Context, paths []string) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	// Nothing counts as handled at first: the files may have changed since they were loaded.
	var seen, handled string
	for quiet := 0; ; quiet++ {
		if current := fingerprint(paths); current != seen {
			seen, quiet = current, 0
		}
		if quiet >= quietPolls && seen != handled {
			cfg, err := config.Load(paths...)
			if fingerprint(paths) == seen { // or Load may have read a file in mid-write
				handled = seen
				h.reload(cfg, err, paths)
			}
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

func (h *holder) reload(cfg *config.Config, err error, paths []string) {
	if err == nil {
		err = h.pools.Apply(cfg)
	}
	switch {
	case errors.Is(err, executor.ErrShutdown): // the application is stopping
	case err != nil:
		h.log.Error("configuration not reloaded; the pools keep their settings", zap.Strings("files", paths), zap.Error(err))
	case longestAwait(cfg) != longestAwait(h.cfg):
		h.warnIfDrainMayBeCut(cfg)
	}
}

// fingerprint changes when a file's content does, or the reason it cannot be read.
func fingerprint(paths []string) string {
	const beyondAnyValidFile = 16 << 20
	hash := sha256.New()
	for _, path := range paths {
		file, err := os.Open(path)
		var size int64
		if err == nil {
			size, err = io.Copy(hash, io.LimitReader(file, beyondAnyValidFile))
			file.Close()
		}
		fmt.Fprintln(hash, size, err)
	}
	return string(hash.Sum(nil))
}
