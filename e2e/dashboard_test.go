package e2e

import (
	"context"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"gpusweep/internal/testrig"
)

// A browser is a tab of headless Chromium.
type browser struct {
	t   *testing.T
	tab context.Context
}

func newBrowser(t *testing.T) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testrig.Tool(t, "chromium", "apt-get install chromium")), chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("no-sandbox", os.Getuid() == 0), chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, stopWaiting := context.WithTimeout(context.Background(), 5*time.Minute)
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, options...)
	tab, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(func() { closeTab(); stopBrowser(); stopWaiting() })
	return browser{t, tab}
}

func (b browser) do(actions ...chromedp.Action) {
	b.t.Helper()
	testrig.Check(b.t, chromedp.Run(b.tab, actions...))
}

// click works by script, so that it cannot miss an element that a redraw replaces.
func (b browser) click(selector string) {
	b.t.Helper()
	b.do(chromedp.Evaluate("document.querySelector('"+selector+"').click()", nil))
}

func (b browser) await(text string) {
	b.t.Helper()
	testrig.Eventually(b.t, "the page to show "+text, func() bool {
		var page string
		err := chromedp.Run(b.tab, chromedp.Evaluate("document.readyState == 'complete' ? document.body.innerText : ''", &page))
		return err == nil && strings.Contains(page, text) // it fails while the tab navigates
	})
}

func TestDashboardLeadsFromACrashToItsLog(t *testing.T) {
	c := newCluster(t)
	b := newBrowser(t)
	b.do(chromedp.Navigate(c.url))
	b.await("No node has registered")
	c.addHost("a-bad", "b300", "SIMFLEET_FAULT=crash")
	c.addHost("b-good", "b300")
	b.await("b-good") // without a reload

	const markup = "<b>still text</b>"
	c.run(append(c.sweep(1, plain), "--description", markup, "--watch")...).wants(0)
	b.do(chromedp.Navigate(c.url + "/sweeps/s1?vs=s1"))
	for _, text := range []string{markup, "Simulated.", "Pareto frontier", "+0.0%", "workload"} {
		b.await(text)
	}

	b.do(chromedp.Navigate(c.url + "/crashes?by=traits"))
	b.click(".heat3 a")
	b.await("The latest on a-bad with traits spec-decoding")
	b.click(`td a[href^="/attempts/"]`)
	b.await("vllm serve")
	b.do(chromedp.WaitVisible("mark", chromedp.ByQuery))

	b.do(chromedp.Navigate(c.url+"/nodes/a-bad"), chromedp.SendKeys(`[name="reason"]`, "loose cable\r", chromedp.ByQuery))
	b.await("Uncordon")
	c.run("nodes", "a-bad").wants(0, "cordoned", "loose cable")
	c.run("crashes").wants(0, "a-bad   test  1")

	for path, want := range map[string]int{
		"/": 200, "/sweeps": 200, "/jobs/j1": 200, "/crashes?hours=x&class=%00": 200,
		"/sweeps/s9": 404, "/sweeps/s1?vs=x": 404, "/jobs/x": 404, "/nodes/x": 404, "/attempts/x": 404,
	} {
		if status, body := c.http(http.MethodGet, path, ""); status != want {
			t.Errorf("%s: status %d, want %d\n%s", path, status, want, body)
		}
	}
}
