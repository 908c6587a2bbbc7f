// Package browsertest drives headless Chromium, which can reach only loopback.
package browsertest

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"gpusweep/internal/testrig"
)

// A Browser is one Chromium process.
type Browser struct{ ctx context.Context }

// Start starts Chromium for the rest of a test, or skips the test if there is none.
func Start(t *testing.T) Browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testrig.Tool(t, "chromium", "apt-get install chromium")),
		chromedp.WSURLReadTimeout(time.Minute),
		chromedp.WindowSize(1280, 900),
		chromedp.Flag("no-sandbox", os.Getuid() == 0),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stopBrowser)
	ctx, closeWindow := chromedp.NewContext(ctx)
	t.Cleanup(closeWindow)
	testrig.Check(t, chromedp.Run(ctx))
	return Browser{ctx}
}

// A Tab shows the pages of one site.
type Tab struct {
	t    *testing.T
	ctx  context.Context
	site string
}

// NewTab opens a tab for the rest of a test.
func (b Browser) NewTab(t *testing.T, site string) Tab {
	ctx, closeTab := chromedp.NewContext(b.ctx)
	t.Cleanup(closeTab)
	ctx, stopWaiting := context.WithTimeout(ctx, 5*time.Minute)
	t.Cleanup(stopWaiting)
	return Tab{t: t, ctx: ctx, site: site}
}

// Do runs some actions, and ends the test if one fails.
func (tab Tab) Do(actions ...chromedp.Action) {
	tab.t.Helper()
	testrig.Check(tab.t, chromedp.Run(tab.ctx, actions...))
}

// Open loads a page of the site.
func (tab Tab) Open(path string) {
	tab.t.Helper()
	tab.Do(chromedp.Navigate(tab.site + path))
}

// Eval returns the value of a JavaScript expression, as text.
func (tab Tab) Eval(expression string) string {
	tab.t.Helper()
	var value string
	tab.Do(chromedp.Evaluate("String("+expression+")", &value))
	return value
}

// Click clicks the first element that a selector matches.
func (tab Tab) Click(selector string) {
	tab.t.Helper()
	tab.Eval(fmt.Sprintf("document.querySelector(%q).click()", selector))
}

// Follow clicks something that leads to another page, and waits for that page.
func (tab Tab) Follow(selector string) {
	tab.t.Helper()
	tab.Eval("window.leaving = true")
	tab.Click(selector)
	tab.AwaitTrue("!window.leaving")
}

// Type presses keys in a field. "\r" is Enter.
func (tab Tab) Type(selector, keys string) {
	tab.t.Helper()
	tab.Do(chromedp.SendKeys(selector, keys, chromedp.ByQuery))
}

// Text returns the visible text of all that a selector matches, with single spaces between the words.
func (tab Tab) Text(selector string) string {
	tab.t.Helper()
	const script = "[...document.querySelectorAll(%q)].map(e => e.innerText ?? e.textContent).join(' ')"
	text := tab.Eval(fmt.Sprintf(script, selector))
	return strings.Join(strings.Fields(text), " ")
}

// Shows fails the test unless the text of a selector has every part.
func (tab Tab) Shows(selector string, parts ...string) {
	tab.t.Helper()
	testrig.WantText(tab.t, tab.Text(selector), parts...)
}

// Lacks fails the test if the text of a selector has any of the parts.
func (tab Tab) Lacks(selector string, parts ...string) {
	tab.t.Helper()
	text := tab.Text(selector)
	for _, part := range parts {
		if strings.Contains(text, part) {
			tab.t.Errorf("%s should not show %q:\n%s", selector, part, text)
		}
	}
}

// Await waits until the page shows some text.
func (tab Tab) Await(text string) {
	tab.t.Helper()
	tab.AwaitTrue(fmt.Sprintf("document.body.innerText.includes(%q)", text))
}

// AwaitTrue waits until a page has loaded, and a JavaScript condition holds on it.
func (tab Tab) AwaitTrue(condition string) {
	tab.t.Helper()
	script := "document.readyState == 'complete' && Boolean(" + condition + ")"
	testrig.Eventually(tab.t, condition, func() bool {
		var holds bool
		err := chromedp.Run(tab.ctx, chromedp.Evaluate(script, &holds))
		return err == nil && holds // it fails while the tab navigates
	})
}
