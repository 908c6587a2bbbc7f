package load

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"gpusweep/internal/load/trace"
	"gpusweep/internal/measure"
	"gpusweep/internal/testrig"
)

const (
	streams, chunksEach = 128, 250
	pace                = 20 * time.Millisecond
	// serverVar makes this binary the benchmarks' server, so that its CPU is not counted as the client's.
	serverVar = "REPLAY_BENCH_SERVER"
)

func TestMain(m *testing.M) {
	if os.Getenv(serverVar) != "" {
		fmt.Fprintln(os.Stderr, servePaced())
		os.Exit(1)
	}
	m.Run()
}

// servePaced waits for all the streams, and then sends them vLLM's chunks from
// one loop. After each round it prints when it sent every chunk.
func servePaced() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Printf("%q\n", "http://"+listener.Addr().String())
	event := func(conn net.Conn, data string) { fmt.Fprintf(conn, "%x\r\ndata: %s\n\n\r\n", len(data)+8, data) }
	for {
		var conns [streams]net.Conn
		var sent [streams][chunksEach]int64
		var stagger time.Duration
		for range streams {
			conn, err := listener.Accept()
			if err != nil {
				return err
			}
			req, err := http.ReadRequest(bufio.NewReader(conn))
			if err != nil {
				return err
			}
			var stream int
			if _, err := fmt.Sscanf(req.URL.Path, "/%d/%d", &stream, &stagger); err != nil {
				return err
			}
			conns[stream] = conn
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
		}
		start := time.Now().Add(100 * time.Millisecond)
		for i := range chunksEach {
			for stream, conn := range conns {
				if wait := time.Until(start.Add(time.Duration(i)*pace + time.Duration(stream)*stagger)); wait > 0 {
					sleep(wait)
				}
				sent[stream][i] = time.Now().UnixNano()
				event(conn, `{"id":"chatcmpl-8f3b1c2d4e5f60718293a4b5c6d7e8f9","object":"chat.completion.chunk",`+
					`"created":1790000000,"model":"moonshotai/Kimi-K3",`+
					`"choices":[{"index":0,"delta":{"content":"`+[]string{" the", " handler", `\n`, "():",
					` \"ok\"`}[(i+stream)%5]+`"},"logprobs":null,"finish_reason":null,"token_ids":null}]}`)
			}
		}
		time.Sleep(pace)
		for _, conn := range conns {
			event(conn, counts)
			event(conn, "[DONE]")
			fmt.Fprint(conn, "0\r\n\r\n")
			conn.Close()
		}
		if err := json.NewEncoder(os.Stdout).Encode(sent); err != nil {
			return err
		}
	}
}

// sleep is finer than time.Sleep, which rounds up to a millisecond.
func sleep(d time.Duration) {
	limit := unix.NsecToTimeval(int64(d))
	_, _ = unix.Select(0, nil, nil, nil, &limit)
}

type pacedServer struct {
	*client
	b    *testing.B
	said *json.Decoder
}

func startPaced(b *testing.B) pacedServer {
	cmd := exec.CommandContext(b.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), serverVar+"=1")
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	testrig.Check(b, errors.Join(err, cmd.Start()))
	b.Cleanup(func() { _ = cmd.Wait() })
	s := pacedServer{&client{flights: newFlights()}, b, json.NewDecoder(out)}
	testrig.Check(b, s.said.Decode(&s.URL))
	server, err := parseEndpoint(s.URL)
	testrig.Check(b, err)
	s.transport = &transport{server: server, noReuse: true}
	return s
}

// round reads all the streams at once, and returns the CPU time that took and when the server sent each chunk.
func (s pacedServer) round(stagger time.Duration, read func(stream int, path string)) (cpu time.Duration,
	sent [][]int64) {
	before := cpuTime()
	var readers sync.WaitGroup
	for stream := range streams {
		readers.Go(func() { read(stream, fmt.Sprintf("/%d/%d", stream, stagger)) })
	}
	readers.Wait()
	cpu = cpuTime() - before
	testrig.Check(s.b, s.said.Decode(&sent))
	return cpu, sent
}

func (s pacedServer) read(path string, onContent func(at time.Time)) {
	r := new(measure.Record)
	req := request{path: path, body: func() (io.Reader, int64) { return http.NoBody, 0 }}
	s.send(s.b.Context(), req, r, func(at float64) { onContent(r.Start.Add(seconds(at))) })
	if r.Error != nil {
		s.b.Error(r.Error)
	}
}

// The target is 85% of a reader that discards the bytes.
func BenchmarkChunksPerCPUSecond(b *testing.B) {
	s := startPaced(b)
	var ours, discarding []time.Duration
	for range 5 {
		cpu, _ := s.round(pace/streams, func(_ int, path string) { s.read(path, func(time.Time) {}) })
		ours = append(ours, cpu)
		cpu, _ = s.round(pace/streams, func(_ int, path string) {
			if resp, err := plainHTTP.Post(s.URL+path, "", nil); err != nil {
				b.Error(err)
			} else {
				_, _ = io.Copy(io.Discard, resp.Body)
				resp.Body.Close()
			}
		})
		discarding = append(discarding, cpu)
	}
	slices.Sort(ours)
	slices.Sort(discarding)
	b.ReportMetric(streams*chunksEach/ours[2].Seconds(), "chunks/CPU-s")
	b.ReportMetric(100*discarding[2].Seconds()/ours[2].Seconds(), "%-of-discarding")
}

// The targets are a p99 of 1 ms for staggered streams, and of 3 ms for those that arrive together.
func BenchmarkTimestampError(b *testing.B) {
	s := startPaced(b)
	for name, stagger := range map[string]time.Duration{"staggered": pace / streams, "together": 0} {
		b.Run(name, func(b *testing.B) {
			seen := make([][chunksEach]int64, streams)
			_, sent := s.round(stagger, func(stream int, path string) {
				i := 0
				s.read(path, func(at time.Time) {
					seen[stream][i] = at.UnixNano()
					i++
				})
			})
			var errs []int64
			for stream := range sent {
				for i, at := range sent[stream] {
					errs = append(errs, max(seen[stream][i]-at, at-seen[stream][i]))
				}
			}
			slices.Sort(errs)
			b.ReportMetric(float64(errs[len(errs)/2])/1e6, "p50-ms")
			b.ReportMetric(float64(errs[len(errs)*99/100])/1e6, "p99-ms")
		})
	}
}

// The target is a median of 2 ms, for finding the body's length and then making it.
func BenchmarkBuildRequest(b *testing.B) {
	dir := b.TempDir()
	testrig.Check(b, trace.Generator{Traces: 1, Turns: 200, Context: 220_064, Output: 1000}.Write(dir))
	traces, err := trace.Load(b.Context(), dir)
	testrig.Check(b, err)
	atoms := poolAtoms()
	lengths := map[string]int{}
	for _, atom := range atoms {
		lengths[atom] = (len(atom) + 3) / 4 // as a real tokenizer has it
	}
	c := &client{vocabulary: newVocabulary(spaced(shortWords), atoms, lengths)}
	root := newPlay(traces[0], 0, "marker", 0).streams[0]
	var times []time.Duration
	for b.Loop() {
		began := time.Now()
		body, size := c.callRequest(call{stream: root, turn: len(root.Turns) - 1}).body()
		b.SetBytes(size)
		_, _ = io.Copy(io.Discard, body)
		times = append(times, time.Since(began))
	}
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
}
