package worlds

import "testing"

func TestTheGateIsSeldomWrong(t *testing.T) {
	for _, trial := range []GateTrial{{Repeats: 3, Quiet: true}, {Repeats: 10}, {Repeats: 5, Reruns: 1}} {
		s := trial.Score(500, 1)
		if s.WrongPass+s.WrongFall > 0.01 || s.CannotTell > 0.1 || s.Passed < 0.7 {
			t.Errorf("%+v scores %+v", trial, s)
		}
	}
}

func TestOneRunAgainstOneIsAUsableGateOnAQuietFleet(t *testing.T) {
	if s := (GateTrial{Repeats: 1, Quiet: true}).Score(1000, 1); s.WrongPass+s.WrongFall > 0.01 || s.Passed < 0.8 {
		t.Errorf("it scores %+v", s)
	}
}
