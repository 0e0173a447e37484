package explain

import (
	"strings"
	"testing"
)

// BenchmarkNearMiss is what explain spends on each subscription that has nothing to do with the topic.
func BenchmarkNearMiss(b *testing.B) {
	c := &candidate{topic: "Price/Fruit/Apples/Gala"}
	c.sub.FullTopic = "Fleet/Vans/12345/#"
	c.patternLevels, c.topicLevels = strings.Split(c.sub.FullTopic, "/"), strings.Split(c.topic, "/")
	for b.Loop() {
		c.judge()
	}
}
