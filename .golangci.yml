version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    depguard:
      rules:
        river:
          files: ["!**/bench/**"] # the benchmarks also measure River alone
          deny:
            - pkg: github.com/riverqueue/river/riverdriver$
              desc: River calls it unstable, so an application that upgrades River could stop compiling
            - pkg: github.com/riverqueue/river/rivershared
              desc: River calls it unstable, so an application that upgrades River could stop compiling
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
run:
  allow-parallel-runners: true
