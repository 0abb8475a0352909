package metrics

import (
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/poolhouse/poolhouse/internal/inspect"
)

// family is a table of metrics about one kind of subject, such as a pool.
type family[Subject any] []row[Subject]

// row is one metric of a family.
type row[Subject any] struct {
	name, help string
	// splitBy is a further label, for a metric with several series for each subject.
	splitBy string
	// series returns the subject's series, given the values of the family's labels.
	series func(desc *prometheus.Desc, subject *Subject, labels []string) []prometheus.Metric

	desc *prometheus.Desc
}

// newFamily takes the labels that tell its subjects apart.
func newFamily[Subject any](labels []string, rows ...row[Subject]) family[Subject] {
	for i, r := range rows {
		all := labels
		if r.splitBy != "" {
			all = append(slices.Clip(labels), r.splitBy)
		}
		rows[i].desc = prometheus.NewDesc(r.name, r.help, all, nil)
	}
	return rows
}

func (f family[Subject]) describe(descs chan<- *prometheus.Desc) {
	for _, r := range f {
		descs <- r.desc
	}
}

func (f family[Subject]) collect(metrics chan<- prometheus.Metric, subject *Subject, labels ...string) {
	for i, label := range labels {
		// Prometheus refuses the whole scrape if a label is not UTF-8. Quoting, unlike
		// replacing the bad bytes, keeps different names different.
		if !utf8.ValidString(label) {
			labels[i] = strconv.Quote(label)
		}
	}
	for _, r := range f {
		for _, metric := range r.series(r.desc, subject, labels) {
			metrics <- metric
		}
	}
}

func scalar[Subject any](name, help string, kind prometheus.ValueType, read func(*Subject) float64) row[Subject] {
	series := func(desc *prometheus.Desc, subject *Subject, labels []string) []prometheus.Metric {
		return []prometheus.Metric{prometheus.MustNewConstMetric(desc, kind, read(subject), labels...)}
	}
	return row[Subject]{name: name, help: help, series: series}
}

func gauge[Subject any, N int | float64](name, help string, read func(*Subject) N) row[Subject] {
	return scalar(name, help, prometheus.GaugeValue, func(s *Subject) float64 { return float64(read(s)) })
}

func counter[Subject any](name, help string, read func(*Subject) uint64) row[Subject] {
	return scalar(name, help, prometheus.CounterValue, func(s *Subject) float64 { return float64(read(s)) })
}

// flag is a gauge that is 1 or 0.
func flag[Subject any](name, help string, read func(*Subject) bool) row[Subject] {
	return gauge(name, help, func(s *Subject) int {
		if read(s) {
			return 1
		}
		return 0
	})
}

// timestamp is a gauge in seconds since the Unix epoch. The zero time gives 0.
func timestamp[Subject any](name, help string, read func(*Subject) time.Time) row[Subject] {
	return gauge(name, help, func(s *Subject) float64 {
		if t := read(s); !t.IsZero() {
			return float64(t.UnixMilli()) / 1000
		}
		return 0
	})
}

// counterBy is a counter with a series for each value of one more label.
func counterBy[Subject any](label, name, help string, read func(*Subject) map[string]uint64) row[Subject] {
	series := func(desc *prometheus.Desc, subject *Subject, labels []string) (all []prometheus.Metric) {
		for value, count := range read(subject) {
			all = append(all, prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(count), append(slices.Clip(labels), value)...))
		}
		return all
	}
	return row[Subject]{name: name, help: help, splitBy: label, series: series}
}

func histogram[Subject any](name, help string, read func(*Subject) *inspect.Histogram) row[Subject] {
	series := func(desc *prometheus.Desc, subject *Subject, labels []string) []prometheus.Metric {
		h := read(subject)
		cumulative := make(map[float64]uint64, len(inspect.Bounds))
		var count uint64
		for i, bound := range inspect.Bounds {
			count += h.Counts[i]
			cumulative[bound.Seconds()] = count
		}
		return []prometheus.Metric{prometheus.MustNewConstHistogram(desc, h.Count(), h.Seconds, cumulative, labels...)}
	}
	return row[Subject]{name: name, help: help, series: series}
}
