package sqlite

import (
	"os"
	"path/filepath"
	"unsafe"

	"modernc.org/libc"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// locksAreSeen reports whether another copy of SQLite in this process sees our locks.
var locksAreSeen = func() bool { return systemFcntl != nil && sqlite.OFDLockingEnabled() }

// systemFcntl is the fcntl that SQLite came with, once lockByDescription has taken its place.
var systemFcntl func(tls *libc.TLS, fd, command int32, arguments uintptr) int32

// Open file description locks conflict with POSIX locks, even within a process. modernc.org/sqlite
// can use them for the database, but not for the -shm file, which has the locks of WAL mode. For
// those, SQLite lets a program replace its system calls. Both changes must come before any lock.
func init() {
	if _, err := sqlite.OFDLocking(true); err != nil {
		return
	}
	tls := libc.NewTLS()
	defer tls.Close()
	call, err := libc.CString("fcntl")
	if err != nil {
		return
	}
	defer libc.Xfree(tls, call)

	// In the translated C, a pointer to a function is a Go func value in a uintptr.
	address := sqlite3.Xsqlite3_vfs_find(tls, 0)
	vfs := reinterpret[*sqlite3.Tsqlite3_vfs](address)
	get := reinterpret[func(*libc.TLS, uintptr, uintptr) uintptr](vfs.FxGetSystemCall)
	set := reinterpret[func(*libc.TLS, uintptr, uintptr, uintptr) int32](vfs.FxSetSystemCall)
	systemFcntl = reinterpret[func(*libc.TLS, int32, int32, uintptr) int32](get(tls, address, call))
	if set(tls, address, call, reinterpret[uintptr](lockByDescription)) != sqlite3.SQLITE_OK {
		systemFcntl = nil
	}
}

func reinterpret[To, From any](word From) To { return *(*To)(unsafe.Pointer(&word)) }

// lockByDescription is fcntl with open file description locks. SQLite has one descriptor
// of a -shm file for all its connections, so among those nothing changes.
func lockByDescription(tls *libc.TLS, fd, command int32, arguments uintptr) int32 {
	var replacement int32
	switch command {
	case sqlite3.F_GETLK:
		replacement = sqlite3.F_OFD_GETLK
	case sqlite3.F_SETLK:
		replacement = sqlite3.F_OFD_SETLK
	default:
		return systemFcntl(tls, fd, command, arguments)
	}
	rest := arguments
	reinterpret[*sqlite3.Tflock](libc.VaUintptr(&rest)).Fl_pid = 0 // or the kernel refuses it
	result := systemFcntl(tls, fd, replacement, arguments)
	if result != 0 && *reinterpret[*int32](libc.X__errno_location(tls)) == sqlite3.EINVAL {
		return systemFcntl(tls, fd, command, arguments) // the file system has no such locks
	}
	return result
}

// openInAnotherCopy counts the descriptors of the -shm file, of which each copy has one.
func openInAnotherCopy(path string) bool {
	shm, err := filepath.EvalSymlinks(path)
	if err != nil {
		return false
	}
	descriptors, _ := filepath.Glob("/proc/self/fd/*") // the pattern is valid
	copies := 0
	for _, descriptor := range descriptors {
		if file, _ := os.Readlink(descriptor); file == shm+"-shm" {
			copies++
		}
	}
	return copies > 1
}
