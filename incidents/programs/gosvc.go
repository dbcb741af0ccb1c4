// gosvc SCENARIO SECONDS is a server on net/http with default settings.
//
//	healthy  Its critical sections are short.
//	mutex    flushToDisk sleeps 40 ms under the sync.Mutex ledgerMu. Handlers wait in balance.
//	chan     Handlers wait in enqueueAudit on a full channel, which shipAudit drains slowly.
//	quota    renderPage computes in a cgroup that is limited to 20 ms in 100. This needs root.
//	gc       decodeOrder allocates beside a large heap of pointers, so handlers assist the collector.
package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync"
	"time"
)

var (
	ledgerMu sync.Mutex
	total    int
	audit    = make(chan int, 4)
	liveHeap []*node
)

type node struct {
	next *node
	id   int
}

func balance() {
	ledgerMu.Lock()
	total++
	ledgerMu.Unlock()
}

func flushToDisk() {
	time.Sleep(40 * time.Millisecond)
}

func commit() {
	ledgerMu.Lock()
	flushToDisk()
	ledgerMu.Unlock()
}

func enqueueAudit() {
	audit <- 1
}

func shipAudit() {
	time.Sleep(10 * time.Millisecond)
}

//go:noinline
func renderPage() (hash uint64) {
	for i := uint64(0); i < 2_000_000; i++ {
		hash = hash*6364136223846793005 + i
	}
	return hash
}

//go:noinline
func list(length int) (head *node) {
	for i := 0; i < length; i++ {
		head = &node{next: head, id: i}
	}
	return head
}

//go:noinline
func decodeOrder() []*node {
	return make([]*node, 128<<10)
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func mustWrite(path, text string) {
	must(os.WriteFile(path, []byte(text), 0o644))
}

// limitCPU moves this process into a cgroup of its own, and returns what undoes that.
func limitCPU() func() {
	pid := strconv.Itoa(os.Getpid())
	root := "/sys/fs/cgroup/cpu"
	_, err := os.Stat(root + "/cpu.cfs_quota_us")
	isVersion1 := err == nil
	if !isVersion1 {
		root = "/sys/fs/cgroup"
	}
	cgroup := root + "/gosvc-" + pid
	must(os.Mkdir(cgroup, 0o755))
	if isVersion1 {
		mustWrite(cgroup+"/cpu.cfs_quota_us", "20000")
	} else {
		mustWrite(cgroup+"/cpu.max", "20000 100000")
	}
	mustWrite(cgroup+"/cgroup.procs", pid)
	return func() {
		mustWrite(root+"/cgroup.procs", pid)
		must(os.Remove(cgroup))
	}
}

func exitWithUsage() {
	fmt.Fprintln(os.Stderr, "usage: gosvc healthy|mutex|chan|quota|gc SECONDS")
	os.Exit(2)
}

func main() {
	if len(os.Args) != 3 {
		exitWithUsage()
	}
	scenario := os.Args[1]
	seconds, err := strconv.ParseFloat(os.Args[2], 64)
	must(err)
	port := os.Getenv("PORT")
	if port == "" {
		port = "22020"
	}

	work := balance
	switch scenario {
	case "healthy":
	case "mutex":
		go func() {
			for {
				commit()
				time.Sleep(5 * time.Millisecond)
			}
		}()
	case "chan":
		work = enqueueAudit
		go func() {
			for range audit {
				shipAudit()
			}
		}()
	case "quota":
		work = func() { renderPage() }
	case "gc":
		for i := 0; i < 4000; i++ {
			liveHeap = append(liveHeap, list(1000))
		}
		work = func() { decodeOrder() }
	default:
		exitWithUsage()
	}

	listener, err := net.Listen("tcp", "127.0.0.1:"+port)
	must(err)
	go http.Serve(listener, http.HandlerFunc(func(response http.ResponseWriter, _ *http.Request) {
		work()
		response.Write([]byte("ok"))
	}))

	load := exec.Command(os.Getenv("LOADGEN"), port, fmt.Sprint(seconds+1), "/api:8:20")
	load.Stdout = os.Stdout
	must(load.Start())
	// The load has started by now, so it stays outside the cgroup.
	if scenario == "quota" {
		removeLimit := limitCPU()
		defer removeLimit()
	}
	time.Sleep(time.Second)
	fmt.Println("ready", os.Getpid())

	load.Wait()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	fmt.Printf("load gc cycles=%d cpu=%.0f%%\n", memory.NumGC, 100*memory.GCCPUFraction)
}
