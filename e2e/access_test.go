package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"gpusweep/internal/access"
	"gpusweep/internal/testrig"
	"gpusweep/internal/testrig/browsertest"
)

// certificate writes one for a host that is its own authority, and returns its file and its key's.
func certificate(t *testing.T, host string) (cert, key string) {
	public, private, err := ed25519.GenerateKey(nil)
	testrig.Check(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	signed, signErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	encoded, err := x509.MarshalPKCS8PrivateKey(private)
	testrig.Check(t, errors.Join(signErr, err))
	write := func(kind string, data []byte) string {
		return writeFile(t, filepath.Join(t.TempDir(), "pem"),
			string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data})))
	}
	return write("CERTIFICATE", signed), write("PRIVATE KEY", encoded)
}

func TestRolesOverTLS(t *testing.T) {
	cert, key := certificate(t, "127.0.0.1")
	c := newCluster(t, "--config", writeFile(t, key+".yaml",
		fmt.Sprintf("auth: true\ntls-cert: %s\ntls-key: %s\n", cert, key)))
	c.run("sweeps").wants(1, "certificate")
	c.caFile = cert
	viewer := c.as("v", "--role", "viewer")
	ci := c.as("ci", "--role", "submitter")
	other := c.as("other", "--role", "submitter")
	agent := c.as("a", "--role", "agent")
	h := c.addHost("a", "b300", "GPUSWEEP_TOKEN="+agent.token, "GPUSWEEP_CA_FILE="+cert)

	viewer.run(c.sweep(1, plain)...).wants(1, "needs the role submitter")
	ci.run(append(c.sweep(1, plain), "--watch")...).wants(0)
	other.run("retry", "s1").wants(1, "s1 is ci's")
	other.run("cancel", "j1").wants(1, "s1 is ci's")
	ci.run("nodes", "cordon", "a", "--reason", "x").wants(1, "needs the role operator")
	ci.run("tokens").wants(1, "needs the role operator")
	agent.run("sweeps").wants(1, "only for NATS")
	viewer.run("results").wants(0, "j1")
	c.run("nodes", "cordon", "a", "--reason", "loose cable").wants(0, "admin-")
	c.run("tokens", "create", "ci", "--role", "viewer").wants(1, "revoke it first")

	c.run("tokens", "revoke", "ci").wants(0)
	ci.run("sweeps").wants(1, "GPUSWEEP_TOKEN")
	c.run("tokens", "revoke", "a").wants(0)
	h.await(t, "uthorization")

	var audit []string
	for _, e := range decode[[]access.AuditEntry](c.run("audit", "--json")) {
		audit = append(audit, fmt.Sprintln(e.Actor, e.Action, e.Status, e.Detail))
	}
	testrig.WantText(t, strings.Join(audit, ""), "v submit 403", "ci submit 201 s1", "other retry-sweep 403",
		"loose cable", "create-token 200 a, as agent a")

	// Every route but a few needs a token, whatever is added later.
	stranger := *c
	stranger.token = "gsw_wrong"
	routes := get[struct {
		Paths map[string]map[string]json.RawMessage
	}](c, "/openapi.json")
	for path, methods := range routes.Paths {
		for method := range methods {
			method = strings.ToUpper(method)
			path = strings.NewReplacer("{", "", "}", "").Replace(path)
			if status, _ := stranger.http(method, "/api/v1"+path, "{}"); status != http.StatusUnauthorized {
				t.Errorf("a stranger's %s %s: status %d", method, path, status)
			}
			status, _ := viewer.http(method, "/api/v1"+path, "{}")
			if method != http.MethodGet && status != http.StatusForbidden {
				t.Errorf("a viewer's %s %s: status %d", method, path, status)
			}
		}
	}
	for path, want := range map[string]int{
		"/healthz": 200, "/signin": 200, "/metrics": 401, "/": 303, "/static/../nodes/a": 303, "/static/app.css": 200,
		"/api/v1/nodes/..%2F..%2F..%2Fstatic%2Fapp.css": 401,
	} {
		if status, _ := stranger.http(http.MethodGet, path, ""); status != want {
			t.Errorf("%s: status %d, want %d", path, status, want)
		}
	}
	status, _ := c.http(http.MethodPost, "/api/v1/sweeps/s1/cancel", "", "Sec-Fetch-Site", "cross-site")
	if status != http.StatusForbidden {
		t.Errorf("a cross-site request: status %d", status)
	}
}

func TestAgentsReachNATSByAnotherNameThanItsCertificates(t *testing.T) {
	t.Parallel()
	cert, key := certificate(t, "*.example.com")
	c := &cluster{
		t: t, dir: t.TempDir(), url: "http://127.0.0.1:0", natsURL: "nats://127.0.0.1:0",
		flags: []string{"--local-agent", "--tls-cert", cert, "--tls-key", key},
	}
	c.env = c.newHost("box", "b300", "SIMFLEET_HOME="+c.dir).env
	c.serve()
	c.server.await(t, "registered")

	h := c.newHost("a", "b300", "GPUSWEEP_CA_FILE="+cert, "GPUSWEEP_TLS_SERVER_NAME=control.example.org")
	h.launch()
	h.await(t, "not control.example.org")
}

// wantConfined checks what the credential of node a may do on NATS.
func wantConfined(t testing.TB, url, password string) {
	if conn, err := nats.Connect(url, nats.UserInfo("b", password)); err == nil {
		conn.Close()
		t.Error("a's password works for b")
	}
	violations := make(chan error, 10)
	conn, err := nats.Connect(url, nats.UserInfo("a", password),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			violations <- err
		}))
	testrig.Check(t, err)
	defer conn.Close()
	publish := func(subject string) error { return conn.Publish(subject, nil) }
	subscribe := func(subject string) error { _, err := conn.SubscribeSync(subject); return err }
	for subject, try := range map[string]func(string) error{
		"gpusweep.node.b.ship": publish, "gpusweep.assign.a": publish, "_INBOX_gpusweep.b.x": publish,
		"$JS.API.CONSUMER.MSG.NEXT.GPUSWEEP_ASSIGNMENTS.b": publish,
		"$JS.API.STREAM.DELETE.GPUSWEEP_ASSIGNMENTS":       publish,
		"gpusweep.assign.b":                                subscribe,
		"gpusweep.node.>":                                  subscribe,
		"_INBOX_gpusweep.b.>":                              subscribe,
	} {
		testrig.Check(t, try(subject))
		testrig.Eventually(t, subject+" to be refused", func() bool { return len(violations) > 0 })
		testrig.WantError(t, <-violations, "Permissions Violation", subject)
	}
}

// wantWorkQueue checks that an agent hears of its job by NATS, and has acknowledged that.
func wantWorkQueue(t testing.TB, url, password string) {
	conn, err := nats.Connect(url, nats.UserInfo("a", password), nats.CustomInboxPrefix("_INBOX_gpusweep.a"))
	testrig.Check(t, err)
	defer conn.Close()
	js, _ := jetstream.New(conn)
	testrig.Eventually(t, "an acknowledged assignment", func() bool {
		consumer, err := js.Consumer(t.Context(), "GPUSWEEP_ASSIGNMENTS", "a")
		return err == nil && consumer.CachedInfo().AckFloor.Consumer > 0
	})
}

func TestAgentIsConfinedToItsOwnSubjects(t *testing.T) {
	use := func(c *cluster, password string) {
		c.addHost("a", "b300", "GPUSWEEP_TOKEN="+password)
		c.run(append(c.sweep(1, plain, bare), "--watch")...).wants(0)
		wantWorkQueue(c.t, c.natsURL, password)
		wantConfined(c.t, c.natsURL, password)
	}
	t.Run("embedded", func(t *testing.T) {
		c := newCluster(t, "--auth")
		use(c, c.as("a", "--role", "agent").token)
	})
	t.Run("external", func(t *testing.T) {
		dir := t.TempDir()
		users := execute(t, command("orchestrator", "nats-users", "--credentials-dir", dir, "a", "b")).wants(0).stdout
		password := func(user string) string {
			secret, err := access.ReadSecret(filepath.Join(dir, user+".token"))
			testrig.Check(t, err)
			return secret
		}
		n := newNATS(t, users)
		n.start()
		use(newCluster(t, "--nats-url", "nats://orchestrator:"+password("orchestrator")+"@"+n.address), password("a"))
	})
}

func TestBrowserSignsIn(t *testing.T) {
	c := newCluster(t, "--auth")
	b := browsertest.Start(t).NewTab(t, c.url)
	b.Open("/sweeps")
	b.Type(`[name="token"]`, "wrong\r")
	b.Await("not a live token")
	b.Type(`[name="token"]`, c.as("v", "--role", "viewer").token+"\r")
	b.Await("No sweeps")
	b.Follow("header button")
	b.Await("An operator makes one")
	b.Open("/sweeps")
	b.Await("An operator makes one")
}
