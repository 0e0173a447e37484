package control

import "github.com/graftmq/graftmq/internal/doctor"

// Doctor replies with each finding, the most severe first.
const Doctor = Call[struct{}, doctor.Finding]("doctor")
