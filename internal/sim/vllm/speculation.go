package vllm

import "slices"

const speculativeClass = "SpeculativeConfig"

// A speculativeConfig is the value of --speculative-config.
type speculativeConfig struct {
	Method, Model string
	Tokens        int       `json:"num_speculative_tokens"`
	Rejection     string    `json:"rejection_sample_method"`
	Length        *float64  `json:"synthetic_acceptance_length"`
	Rates         []float64 `json:"synthetic_acceptance_rates"`
	Sampling      string    `json:"draft_sample_method"`
	Attention     string    `json:"attention_backend"`
	KVType        string    `json:"kv_cache_dtype"`
	DraftTP       int       `json:"draft_tensor_parallel_size"`
}

// speculate applies --speculative-config.
func (c *config) speculate(text string) error {
	if text == "" {
		return nil
	}
	s, err := decodeStrictly[speculativeConfig](speculativeClass, text)
	if err != nil {
		return err
	}
	if err := s.check(c.tp); err != nil {
		return err
	}
	c.synthetic = s.synthetic()
	c.drafts = s.Tokens
	c.acceptance = s.acceptanceLength()
	return nil
}

func (s speculativeConfig) synthetic() bool { return s.Rejection == "synthetic" }

func (s speculativeConfig) check(tp int) error {
	knownRejection := slices.Contains([]string{"", "standard", "synthetic", "block"}, s.Rejection)
	knownSampling := slices.Contains([]string{"", "greedy", "probabilistic"}, s.Sampling)
	hasLength := s.Length != nil
	hasRates := s.Rates != nil
	switch {
	case s.Method == "" && s.Model == "":
		return invalid(speculativeClass, "num_speculative_tokens was provided but without speculative model.")
	case s.Tokens < 1:
		return invalid(speculativeClass, "num_speculative_tokens must be greater than 0")
	case !knownRejection || !knownSampling:
		return invalid(speculativeClass, "unknown rejection_sample_method or draft_sample_method")
	case s.DraftTP > 1 && s.DraftTP != tp:
		return invalid(speculativeClass, "draft_tensor_parallel_size must be 1 or the target's")
	case hasLength && hasRates, s.synthetic() != (hasLength || hasRates):
		return invalid(speculativeClass, "exactly one of synthetic_acceptance_length and synthetic_acceptance_rates "+
			"goes with rejection_sample_method='synthetic'")
	case hasLength && (*s.Length < 1 || *s.Length > float64(s.Tokens+1)):
		return invalid(speculativeClass, "synthetic_acceptance_length must be in [1, %d]", s.Tokens+1)
	case hasRates && len(s.Rates) != s.Tokens:
		return invalid(speculativeClass, "synthetic_acceptance_rates needs %d values", s.Tokens)
	}
	highest := 1.0
	for _, rate := range s.Rates {
		if rate < 0 || rate > highest {
			return invalid(speculativeClass, "synthetic_acceptance_rates must be in [0, 1] and non-increasing")
		}
		highest = rate
	}
	return nil
}

// acceptanceLength is the mean number of tokens that a step yields.
func (s speculativeConfig) acceptanceLength() float64 {
	const guessedRate = 0.4 // of real drafts
	if s.Length != nil {
		return *s.Length
	}
	if s.Rates == nil {
		return 1 + guessedRate*float64(s.Tokens)
	}
	length := 1.0
	for _, rate := range s.Rates {
		length += rate
	}
	return length
}
