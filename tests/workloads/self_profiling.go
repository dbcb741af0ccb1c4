// self_profiling ROUNDS FILE sorts and hashes for 0.4 s, and saves Go's own CPU profile of that.
// It hashes ROUNDS times for each sort.
package main

import (
	"crypto/sha256"
	"log"
	"math/rand"
	"os"
	"runtime/pprof"
	"sort"
	"strconv"
	"time"
)

var digest [sha256.Size]byte

func hashBlock() {
	digest = sha256.Sum256(make([]byte, 100_000))
}

func sortNumbers() {
	sort.Ints(rand.Perm(10_000))
}

func main() {
	rounds, err := strconv.Atoi(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	file, err := os.Create(os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	if err := pprof.StartCPUProfile(file); err != nil {
		log.Fatal(err)
	}
	defer pprof.StopCPUProfile()
	for start := time.Now(); time.Since(start) < 400*time.Millisecond; {
		sortNumbers()
		for round := 0; round < rounds; round++ {
			hashBlock()
		}
	}
}
