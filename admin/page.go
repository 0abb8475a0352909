package admin

import (
	"crypto/sha256"
	_ "embed" // for page.html
	"encoding/base64"
	"io"
	"net/http"
	"strings"
	"sync"
)

//go:embed page.html
var page string

// contentPolicy has the browser enforce what the page promises: it runs only its
// own script, asks only its own server, and turns no string into markup.
var contentPolicy = sync.OnceValue(func() string {
	return "default-src 'none'; script-src " + hashOfElement("script") + "; style-src " + hashOfElement("style") +
		"; connect-src 'self'; img-src data:; base-uri 'none'; require-trusted-types-for 'script'"
})

func hashOfElement(tag string) string {
	_, rest, _ := strings.Cut(page, "<"+tag+">")
	content, _, _ := strings.Cut(rest, "</"+tag+">")
	// Git may check the file out with CRLF, which a browser drops before it hashes.
	hash := sha256.Sum256([]byte(strings.ReplaceAll(content, "\r\n", "\n")))
	return "'sha256-" + base64.StdEncoding.EncodeToString(hash[:]) + "'"
}

func servePage(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", contentPolicy())
	_, _ = io.WriteString(w, page) // fails only if the client has gone
}
