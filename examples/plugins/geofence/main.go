// Command geofence is a selector plugin that picks messages by where they come from. Installed as
// graftmq-selector-geo, it understands
//
//	geo: within 5km of 52.52,13.40
//	geo: outside 800m of 52.52,13.40
//
// A message gives its place in degrees, in the properties lat and lon, as numbers or as text. One without a
// place is neither within nor outside.
package main

import (
	"flag"
	"fmt"
	"math"
	"strconv"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/plugin"
)

func main() { plugin.ServeSelector(newSelector) }

// A selector knows the names of the properties that hold a message's place.
type selector struct{ latitude, longitude string }

func newSelector(env sdk.Environment) (sdk.Selector, error) {
	s := &selector{}
	return s, env.Settings.Parse(func(flags *flag.FlagSet) {
		flags.StringVar(&s.latitude, "latitude_property", "lat", "the property with the latitude")
		flags.StringVar(&s.longitude, "longitude_property", "lon", "the property with the longitude")
	})
}

func (s *selector) Compile(text string) (sdk.Filter, error) {
	f, err := parse(text)
	if err != nil {
		return nil, err
	}
	f.selector = s
	return f, nil
}

// A fence is a circle on the globe, and the side of it that the subscriber wants.
type fence struct {
	*selector
	centre  place
	metres  float64
	outside bool
}

func (f *fence) NeedsBody() bool { return false }

func (f *fence) Match(m *sdk.Message) (bool, error) {
	at, ok := f.placeOf(m)
	return ok && (at.metresFrom(f.centre) > f.metres) == f.outside, nil
}

// Explain is what `graftmq explain` shows.
func (f *fence) Explain(m *sdk.Message) string {
	at, ok := f.placeOf(m)
	if !ok {
		return fmt.Sprintf("%s=%v and %s=%v are not a place", f.latitude, m.Properties[f.latitude], f.longitude, m.Properties[f.longitude])
	}
	return fmt.Sprintf("the message is %.0f m from the centre, and the radius is %.0f m", at.metresFrom(f.centre), f.metres)
}

func (s *selector) placeOf(m *sdk.Message) (place, bool) {
	at := place{degrees(m.Properties[s.latitude]), degrees(m.Properties[s.longitude])}
	return at, math.Abs(at.latitude) <= 90 && math.Abs(at.longitude) <= 180
}

// degrees is NaN for what is no number.
func degrees(value any) float64 {
	switch value := value.(type) {
	case float64:
		return value
	case int64:
		return float64(value)
	case string:
		if number, err := strconv.ParseFloat(value, 64); err == nil {
			return number
		}
	}
	return math.NaN()
}

type place struct{ latitude, longitude float64 }

// metresFrom is the haversine distance. Taking the Earth for a sphere errs by up to about half a percent.
func (p place) metresFrom(q place) float64 {
	const earthRadius, radian = 6_371_009, math.Pi / 180
	north, east := math.Sin((p.latitude-q.latitude)*radian/2), math.Sin((p.longitude-q.longitude)*radian/2)
	h := north*north + math.Cos(p.latitude*radian)*math.Cos(q.latitude*radian)*east*east
	return 2 * earthRadius * math.Asin(math.Sqrt(min(h, 1)))
}
