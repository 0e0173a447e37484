package link

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"
)

// A listener sends a pulse on every socket, and the dialer gives up one that falls silent. gRPC's own pings take at
// least 10 s to notice a frozen host, and would queue behind the batches on a slow link.
const (
	pulseName    = "Pulse"
	pulseEvery   = time.Second
	silenceLimit = 5 * time.Second
)

func sendPulses(stream grpc.ServerStream, stopped <-chan struct{}) error {
	ticker := time.NewTicker(pulseEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if err := stream.SendMsg(&emptypb.Empty{}); err != nil {
				return err
			}
		case <-stream.Context().Done():
			return nil
		case <-stopped:
			return nil
		}
	}
}

// takePulses returns when the socket has failed or been closed.
func takePulses(conn *grpc.ClientConn) {
	stream, err := conn.NewStream(context.Background(), &grpc.StreamDesc{ServerStreams: true}, "/"+serviceName+"/"+pulseName)
	for err == nil {
		err = stream.RecvMsg(&emptypb.Empty{})
	}
}

// An impatientConn fails when it has received nothing for silenceLimit.
type impatientConn struct{ net.Conn }

func (c impatientConn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(silenceLimit)); err != nil {
		return 0, err
	}
	n, err := c.Conn.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("the peer has been silent for %v", silenceLimit)
	}
	return n, err
}
