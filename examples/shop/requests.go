package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/mail"
	"regexp"
	"strconv"

	"github.com/poolhouse/poolhouse/durable"
	"github.com/poolhouse/poolhouse/executor"
)

const largestRequest = 10 << 20

// refusal is an error whose text is meant for the caller.
type refusal struct {
	error
	status int
}

func badRequest(format string, args ...any) error {
	return refusal{fmt.Errorf(format, args...), http.StatusBadRequest}
}

// route turns an error into a reply.
func (s *shop) route(handle func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var refused refusal
		switch err := handle(w, r); {
		case err == nil, r.Context().Err() != nil:
		case errors.As(err, &refused):
			http.Error(w, refused.Error(), refused.status)
		case errors.Is(err, durable.ErrNotFound):
			http.NotFound(w, r)
		case errors.Is(err, executor.ErrShutdown):
			http.Error(w, "the shop is stopping; try again", http.StatusServiceUnavailable)
		default:
			s.log.Error("request failed", "route", r.Pattern, "error", err)
			http.Error(w, "internal error", http.StatusInternalServerError)
		}
	}
}

func reply(w http.ResponseWriter, status int, body map[string]any) error {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	return json.NewEncoder(w).Encode(body)
}

// lookUp returns the task in the request's path, if it has that name. IDs count up, so
// without the check any route would show any task. A shop with accounts checks the owner too.
func lookUp(r *http.Request, name string) (durable.Info, error) {
	id, err := strconv.ParseInt(r.PathValue("id"), 10, 64)
	if err != nil {
		return durable.Info{}, durable.ErrNotFound
	}
	info, err := durable.Lookup(r.Context(), durable.ID(id))
	if err == nil && info.Name != name {
		return durable.Info{}, durable.ErrNotFound
	}
	return info, err
}

var codePattern = regexp.MustCompile(`^[\pL\pN][\pL\pN._-]{0,63}$`)

func checkCode(what, code string) error {
	if !codePattern.MatchString(code) {
		return badRequest("%s: found %.80q, want up to 64 letters and digits, such as %[1]s-1", what, code)
	}
	return nil
}

func parseEmail(text string) (string, error) {
	address, err := mail.ParseAddress(text)
	if err != nil || len(text) > 254 {
		return "", badRequest("email: found %.80q, want an address such as ann@example.com", text)
	}
	return address.Address, nil
}
