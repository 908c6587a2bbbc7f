package process

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"

	"golang.org/x/sys/unix"
)

// StartWithTmpfs starts cmd with an empty tmpfs of some bytes over dir. Only
// cmd and its descendants see it, and the kernel frees it when the last of them
// ends. After ErrCannotMount, cmd has not been started and can still be used.
func StartWithTmpfs(cmd *exec.Cmd, dir string, size int64) (p *Process, err error) {
	// Mounts belong to a thread, and a child inherits those of the thread that starts it.
	onDisposableThread(func() {
		if mountErr := mountPrivately(dir, size); mountErr != nil {
			err = fmt.Errorf("%w: %w", ErrCannotMount, mountErr)
			return
		}
		p, err = Start(cmd)
	})
	return p, err
}

func mountPrivately(dir string, size int64) error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return err
	}
	// The host's later mounts, such as an automounter's, still arrive. Ours do not reach the host.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return err
	}
	return unix.Mount("tmpfs", dir, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, fmt.Sprintf("mode=1777,size=%d", size))
}

// onDisposableThread calls f on a thread that ends afterwards, and waits for it.
func onDisposableThread(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // Go ends a thread whose goroutine returns without unlocking it
		if unix.Gettid() != os.Getpid() {
			f()
			return
		}
		// The main thread cannot end. While it is held here, the next goroutine gets another.
		onDisposableThread(f)
		runtime.UnlockOSThread()
	}()
	<-done
}
