package job

import "testing"

func TestAnEndpointHasOneAddressHoweverItIsSpelt(t *testing.T) {
	for want, urls := range map[string][]string{
		"":                  {""},
		"llm.example:80":    {"http://llm.example", "HTTP://LLM.example.:80/v1", "http://llm.example:/a"},
		"llm.example:443":   {"https://llm.example/v1/", "https://llm.example:0443"},
		"192.0.2.1:8000":    {"http://192.0.2.1:8000", "https://[::ffff:192.0.2.1]:8000"},
		"[2001:db8::1]:800": {"http://[2001:DB8:0::1]:800"},
		"localhost:8000": {
			"http://LocalHost:8000", "http://127.0.0.1:8000", "http://[::1]:8000", "http://0.0.0.0:8000",
		},
	} {
		for _, url := range urls {
			if got := (Point{Endpoint: url}).EndpointAddress(); got != want {
				t.Errorf("%q is at %q, want %q", url, got, want)
			}
		}
	}
}

func TestAnEndpointTakesNoTimeToStart(t *testing.T) {
	j := Job{Point: Point{Endpoint: "http://llm.example", Duration: 60}}
	if e := j.Expected(); e.StartSeconds != 0 || e.RunSeconds < 60 {
		t.Errorf("the estimate is %+v", e)
	}
}
