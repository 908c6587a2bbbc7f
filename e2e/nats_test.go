package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
)

// natsVar makes this binary a NATS server, with the configuration file that it names.
const natsVar = "E2E_NATS"

func serveNATS(config string) error {
	options, err := server.ProcessConfigFile(config)
	if err != nil {
		return err
	}
	s, err := server.NewServer(options)
	if err != nil {
		return err
	}
	s.ConfigureLogger()
	s.Start()
	s.WaitForShutdown()
	return nil
}

// A natsServer is a process of its own, which keeps its address when it is started again.
type natsServer struct {
	*daemon
	t                     testing.TB
	address, data, config string
}

func newNATS(t testing.TB, settings string) *natsServer {
	n := &natsServer{t: t, address: freeAddress(t), data: filepath.Join(t.TempDir(), "data")}
	n.config = writeFile(t, n.data+".conf",
		fmt.Sprintf("listen: %q\njetstream {store_dir: %q}\n%s", n.address, n.data, settings))
	return n
}

func (n *natsServer) start() {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), natsVar+"="+n.config)
	n.daemon = startDaemon(n.t, cmd)
	n.await(n.t, "Server is ready")
}

var portsTaken atomic.Int32

// freeAddress picks below the ports that runners and outgoing connections take, so that it stays free.
func freeAddress(t testing.TB) string {
	for range 1000 {
		l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", 10000+(os.Getpid()*50+int(portsTaken.Add(1)))%5000))
		if err == nil {
			defer l.Close()
			return l.Addr().String()
		}
	}
	t.Fatal("there is no free port")
	return ""
}
