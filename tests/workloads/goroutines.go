// goroutines SCENARIO SECONDS [IDLE] plants waits of goroutines, beside IDLE that only wait for work.
//
//	zoo      One goroutine is stuck for ever in each kind of wait.
//	convoy   A holder sleeps under a mutex, and a producer fills a channel. At the end it prints
//	         what Go's block profile says of both.
//	compute  A holder computes under a mutex.
//	slots    Handlers wait for one of two slots, which a channel hands out.
//	peer     Handlers wait for a slow HTTP server.
//	garbage  Workers allocate beside a large heap.
//	crowded  More goroutines compute than there are Ps.
//	healthy  Handlers take a lock briefly, hand work to a pool, and ask a quick server.
//	serve    It answers HTTP requests, and prints its address.
package main

import (
	"bytes"
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

const forever = time.Hour

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func repeat(count int, work func()) {
	for i := 0; i < count; i++ {
		go loop(work)
	}
}

func loop(work func()) {
	for {
		work()
	}
}

func listen() net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	return listener
}

// serve returns the server's address.
func serve(handle func()) string {
	listener := listen()
	go http.Serve(listener, http.HandlerFunc(func(response http.ResponseWriter, _ *http.Request) {
		handle()
		response.Write([]byte("ok"))
	}))
	return listener.Addr().String()
}

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

func fetch(address string) {
	response, err := client.Get("http://" + address)
	must(err)
	io.Copy(io.Discard, response.Body)
	response.Body.Close()
}

// load asks over bare connections, as a client in another process would.
func load(address string, connections int, think time.Duration) {
	for i := 0; i < connections; i++ {
		connection, err := net.Dial("tcp", address)
		must(err)
		go keepAsking(connection, think)
	}
}

func keepAsking(connection net.Conn, think time.Duration) {
	answer := make([]byte, 4096)
	for {
		io.WriteString(connection, "GET / HTTP/1.1\r\nHost: test\r\n\r\n")
		connection.Read(answer)
		time.Sleep(think)
	}
}

//go:noinline
func compute(length time.Duration) (hash uint64) {
	for began := time.Now(); time.Since(began) < length; {
		for i := uint64(0); i < 20000; i++ {
			hash = hash*6364136223846793005 + i
		}
	}
	return hash
}

var (
	ledgerLock sync.Mutex
	ledger     int
)

func balance() {
	ledgerLock.Lock()
	ledger++
	ledgerLock.Unlock()
}

func flush(length time.Duration) {
	time.Sleep(length)
}

func commit(length time.Duration) {
	ledgerLock.Lock()
	flush(length)
	ledgerLock.Unlock()
}

func restAfterCommit() {
	ledgerLock.Lock()
	ledger++
	ledgerLock.Unlock()
	time.Sleep(forever)
}

// A store begins with one lock, so a pointer to it is also a pointer to that lock.
type store struct {
	first  sync.Mutex
	items  int
	second sync.Mutex
	index  sync.RWMutex
	table  sync.RWMutex
}

//go:noinline
func (s *store) holdSecond() {
	s.second.Lock()
	defer s.second.Unlock()
	time.Sleep(forever)
}

//go:noinline
func (s *store) holdFirst() {
	s.first.Lock()
	if s.items < 0 {
		s.first.Unlock()
		return
	}
	time.Sleep(forever)
	s.first.Unlock()
}

//go:noinline
func (s *store) wantFirst() {
	s.first.Lock()
	s.items++
	s.first.Unlock()
}

//go:noinline
func (s *store) wantSecond() {
	s.second.Lock()
	s.items++
	s.second.Unlock()
}

//go:noinline
func (s *store) scanIndex() {
	s.index.RLock()
	defer s.index.RUnlock()
	time.Sleep(forever)
}

//go:noinline
func (s *store) rebuildIndex() {
	s.index.Lock()
	s.items++
	s.index.Unlock()
}

//go:noinline
func (s *store) holdTable() {
	s.table.Lock()
	time.Sleep(forever)
	s.table.Unlock()
}

//go:noinline
func (s *store) readTable() int {
	s.table.RLock()
	defer s.table.RUnlock()
	return s.items
}

func ship(length time.Duration) {
	time.Sleep(length)
}

func drain(queue chan int, length time.Duration) {
	for range queue {
		ship(length)
	}
}

func enqueue(queue chan int) {
	queue <- 1
}

func enqueueOrQuit(queue chan int, quit chan bool) {
	select {
	case <-quit:
	case queue <- 1:
	}
}

func awaitJob(jobs chan int) {
	<-jobs
}

func awaitCondition() {
	condition := sync.NewCond(&sync.Mutex{})
	condition.L.Lock()
	condition.Wait()
}

func awaitGroup() {
	var group sync.WaitGroup
	group.Add(1)
	group.Wait()
}

func readFrom(connection net.Conn) {
	connection.Read(make([]byte, 1))
}

func flood(connection net.Conn) {
	for block := make([]byte, 1<<16); ; {
		connection.Write(block)
	}
}

func blockInKernel() {
	var ends [2]int
	must(syscall.Pipe(ends[:]))
	syscall.Read(ends[0], make([]byte, 1))
}

// A database of this driver can be connected to, and does nothing else.
type emptyDriver struct{ driver.Conn }

func (emptyDriver) Open(string) (driver.Conn, error) { return emptyDriver{}, nil }

func borrow(database *sql.DB) {
	database.Conn(context.Background())
}

func zoo() {
	settle := func() { time.Sleep(50 * time.Millisecond) }
	s, other := new(store), new(store)
	queue := make(chan int, 2)
	go restAfterCommit()
	settle()
	go commit(forever)
	go s.holdFirst()
	go s.holdSecond()
	go other.holdSecond()
	go s.scanIndex()
	go s.holdTable()
	go drain(queue, forever)
	for i := 0; i < 3; i++ {
		queue <- i
	}
	settle()
	go balance()
	go s.wantFirst()
	go s.wantSecond()
	go s.rebuildIndex()
	go s.readTable()
	go enqueue(queue)
	go enqueueOrQuit(queue, make(chan bool))
	go awaitJob(make(chan int))
	go awaitCondition()
	go awaitGroup()
	go blockInKernel()

	deaf := listen().Addr().String()
	for _, use := range []func(net.Conn){readFrom, flood} {
		connection, err := net.Dial("tcp", deaf)
		must(err)
		go use(connection)
	}
	go fetch(deaf)
	fetch(serve(func() {}))
	fmt.Println(deaf)

	sql.Register("empty", emptyDriver{})
	database, err := sql.Open("empty", "")
	must(err)
	database.SetMaxOpenConns(1)
	borrow(database)
	go borrow(database)
	settle()
}

func convoy() {
	runtime.SetBlockProfileRate(1)
	repeat(1, func() { commit(30 * time.Millisecond); time.Sleep(10 * time.Millisecond) })
	repeat(6, func() { balance(); time.Sleep(7 * time.Millisecond) })
	queue := make(chan int, 4)
	go drain(queue, 5*time.Millisecond)
	repeat(2, func() { enqueue(queue); time.Sleep(3 * time.Millisecond) })
}

// blockedIn adds up the nanoseconds that the block profile has under a function.
func blockedIn(function string) float64 {
	var text bytes.Buffer
	must(pprof.Lookup("block").WriteTo(&text, 1))
	var perSecond, cycles, total float64
	for _, line := range strings.Split(text.String(), "\n") {
		fmt.Sscanf(line, "cycles/second=%f", &perSecond)
		fmt.Sscanf(line, "%f", &cycles)
		if strings.Contains(line, function+"+") {
			total += cycles
		}
	}
	return total / perSecond * 1e9
}

func reindex() {
	ledgerLock.Lock()
	defer ledgerLock.Unlock()
	compute(20 * time.Millisecond)
}

func resize() {
	time.Sleep(30 * time.Millisecond)
}

func withSlot(slots chan struct{}) {
	slots <- struct{}{}
	defer func() { <-slots }()
	resize()
}

type node struct{ next *node }

var (
	heap    []*node
	garbage []*node
)

//go:noinline
func decode() {
	garbage = make([]*node, 128<<10)
}

func growHeap() {
	for i := 0; i < 2000; i++ {
		var head *node
		for j := 0; j < 1000; j++ {
			head = &node{head}
		}
		heap = append(heap, head)
	}
}

func healthy() {
	jobs := make(chan int, 64)
	for i := 0; i < 4; i++ {
		go drain(jobs, 500*time.Microsecond)
	}
	// This one fills a bucket of tokens, and so waits on a full channel nearly all the time.
	tokens := make(chan int, 8)
	repeat(1, func() { enqueue(tokens) })
	// These have leaked.
	abandoned := make(chan int)
	for i := 0; i < 3; i++ {
		go enqueue(abandoned)
	}
	upstream := serve(func() { time.Sleep(time.Millisecond) })
	load(serve(func() { <-tokens; balance(); enqueue(jobs); fetch(upstream) }), 8, 20*time.Millisecond)
}

func main() {
	seconds, err := strconv.ParseFloat(os.Args[2], 64)
	must(err)
	idle := 0
	if len(os.Args) > 3 {
		idle, err = strconv.Atoi(os.Args[3])
		must(err)
	}
	never := make(chan int)
	for i := 0; i < idle; i++ {
		go awaitJob(never)
	}

	switch os.Args[1] {
	case "zoo":
		zoo()
	case "convoy":
		convoy()
	case "compute":
		repeat(1, func() { reindex(); time.Sleep(10 * time.Millisecond) })
		repeat(6, func() { balance(); time.Sleep(7 * time.Millisecond) })
	case "slots":
		slots := make(chan struct{}, 2)
		load(serve(func() { withSlot(slots) }), 8, 5*time.Millisecond)
	case "peer":
		upstream := serve(func() { time.Sleep(150 * time.Millisecond) })
		fmt.Println(upstream)
		load(serve(func() { fetch(upstream) }), 8, 5*time.Millisecond)
	case "garbage":
		growHeap()
		repeat(4, func() { decode(); time.Sleep(2 * time.Millisecond) })
	case "crowded":
		runtime.GOMAXPROCS(1)
		repeat(4, func() { compute(time.Millisecond) })
	case "healthy":
		healthy()
	case "serve":
		fmt.Println(serve(balance))
	default:
		panic("unknown scenario")
	}
	fmt.Fprintln(os.Stderr, "ready")
	time.Sleep(time.Duration(seconds * float64(time.Second)))
	if os.Args[1] == "convoy" {
		const format = `{"main.balance": %.0f, "main.enqueue": %.0f}` + "\n"
		fmt.Printf(format, blockedIn("main.balance"), blockedIn("main.enqueue"))
	}
}
