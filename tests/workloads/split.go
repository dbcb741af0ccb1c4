// Spins in known shares, and writes its own CPU profile to the file that it is given.
// It prints "held", begins when stdin gives a byte, prints "done", and writes when stdin ends.
package main

import (
	"fmt"
	"os"
	"runtime/pprof"
	"time"
)

var sink uint64

// The compiler inlines this one.
func mix(value uint64, rounds int) uint64 {
	for i := 0; i < rounds; i++ {
		value = value*value + 3
	}
	return value
}

//go:noinline
func parse(rounds int) {
	value := sink
	for i := 0; i < rounds; i++ {
		value = value*value + 5
	}
	sink = value
}

//go:noinline
func render(rounds int) {
	sink = mix(sink, rounds)
}

//go:noinline
func handle(rounds int) {
	parse(7 * rounds)
	render(3 * rounds)
}

func main() {
	file, err := os.Create(os.Args[1])
	if err != nil {
		panic(err)
	}
	if err := pprof.StartCPUProfile(file); err != nil {
		panic(err)
	}
	// The profiler's own setup runs on another goroutine.
	time.Sleep(100 * time.Millisecond)
	fmt.Fprintln(os.Stderr, "held")
	os.Stdin.Read(make([]byte, 1))
	fmt.Fprintln(os.Stderr, "ready")
	// Go takes 100 samples a second. Calls that last for many of those keep its error small.
	for end := time.Now().Add(3 * time.Second); time.Now().Before(end); {
		handle(50_000_000)
	}
	fmt.Fprintln(os.Stderr, "done")
	os.Stdin.Read(make([]byte, 1))
	pprof.StopCPUProfile()
}
