// Waits in C code that Go has called, and in Go's own system call, for 100 ms each.
package main

// #include <unistd.h>
// static void nap(void) { usleep(10000); }
import "C"

import "syscall"

//go:noinline
func waitInC() {
	C.nap()
}

//go:noinline
func waitInGo() {
	syscall.Nanosleep(&syscall.Timespec{Nsec: 10_000_000}, nil)
}

func main() {
	for i := 0; i < 10; i++ {
		waitInC()
		waitInGo()
	}
}
