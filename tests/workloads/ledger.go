// Goroutines that wait on a mutex, in a system call and for the collector, for half a second.
package main

import (
	"runtime"
	"sync"
	"syscall"
)

var ledger sync.Mutex

//go:noinline
func post() {
	ledger.Lock()
	defer ledger.Unlock()
	syscall.Nanosleep(&syscall.Timespec{Nsec: 2_000_000}, nil)
}

func main() {
	var tellers sync.WaitGroup
	for i := 0; i < 3; i++ {
		tellers.Add(1)
		go func() {
			defer tellers.Done()
			for entry := 0; entry < 70; entry++ {
				post()
			}
			runtime.GC()
		}()
	}
	tellers.Wait()
}
