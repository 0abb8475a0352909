package lifecycle

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/poolhouse/poolhouse/config"
	"github.com/poolhouse/poolhouse/executor"
	"github.com/poolhouse/poolhouse/internal/yaml/yamlfile"
	"github.com/poolhouse/poolhouse/registry"
)

const (
	pollInterval = 250 * time.Millisecond
	// quietPolls is how many polls in a row must find the files unchanged before they
	// are loaded. This keeps a file that is being written or replaced from being applied.
	quietPolls = 4
)

// Watch applies the configuration in paths, as [config.Load] reads them, about
// a second after they last changed: see [registry.Registry.Apply]. Files that
// are bad or missing change nothing, and are logged once.
//
// It compares contents by path, so it follows an editor's rename and a Kubernetes
// ConfigMap's symlink swap. It also applies the files a second after the start,
// which undoes any change that was made to the configuration in code.
func Watch(paths ...string) fx.Option {
	if len(paths) == 0 {
		return fx.Error(errors.New("lifecycle.Watch was given no file"))
	}
	paths = slices.Clone(paths)
	// Asking for the registry first has the holder built in the order of registryInputs.
	return fx.Invoke(func(_ *registry.Registry, h *holder, lc fx.Lifecycle) {
		ctx, cancel := context.WithCancel(context.Background())
		done := make(chan struct{})
		lc.Append(fx.Hook{
			OnStart: func(context.Context) error {
				go func() {
					defer close(done)
					w := watcher{module: h, paths: paths, longestAwait: h.longestAwait}
					w.poll(ctx)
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

// watcher reloads the files. Only the goroutine that polls uses it.
type watcher struct {
	module       *holder
	paths        []string
	longestAwait time.Duration // in the configuration last applied
}

func (w *watcher) poll(ctx context.Context) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	// Nothing counts as handled at first: the files may have changed since they were loaded.
	var seen, handled string
	for quiet := 0; ; quiet++ {
		if current := fingerprint(w.paths); current != seen {
			seen, quiet = current, 0
		}
		if quiet >= quietPolls && seen != handled {
			cfg, err := config.Load(w.paths...)
			if fingerprint(w.paths) == seen { // otherwise Load may have read a half-written file
				if err == nil {
					err = w.apply(cfg)
				}
				w.report(err, handled == "")
				handled = seen
			}
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

func (w *watcher) apply(cfg *config.Config) error {
	if err := w.module.pools.Apply(cfg); err != nil {
		return err
	}
	if longest := longestAwait(cfg); longest != w.longestAwait {
		w.longestAwait = longest
		w.module.warnIfDrainMayBeCut(longest)
	}
	return nil
}

func (w *watcher) report(err error, firstLook bool) {
	log, files := w.module.log, zap.Strings("files", w.paths)
	switch {
	case errors.Is(err, executor.ErrShutdown): // the application is stopping
	case err != nil:
		log.Error("configuration not reloaded; the pools keep their settings", files, zap.Error(err))
	case !firstLook:
		log.Info("configuration reloaded", files)
	}
}

// fingerprint changes when a file's content does, or the reason it cannot be read.
func fingerprint(paths []string) string {
	hash := sha256.New()
	for _, path := range paths {
		data, err := yamlfile.Read(path)
		hash.Write(data)
		fmt.Fprintln(hash, len(data), err)
	}
	return string(hash.Sum(nil))
}
