// Reads, writes and deletes shared keys through a pool of connections. It prints a line for each request that fails.
package main

import (
	"context"
	"fmt"
	"math/rand"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/gomodule/redigo/redis"
)

func main() {
	stop, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	pause, _ := time.ParseDuration(os.Getenv("PAUSE_MS") + "ms")
	dial := func() (redis.Conn, error) { return redis.Dial("tcp", "redis:6379") }
	pool := redis.Pool{Dial: dial, MaxIdle: 1}
	for turn := 0; stop.Err() == nil; turn++ {
		key := fmt.Sprint(os.Getenv("PREFIX"), rand.Intn(50))
		connection := pool.Get()
		var err error
		switch roll := rand.Intn(10); {
		case roll < 2:
			_, err = connection.Do("SET", key, fmt.Sprint(os.Getenv("HOSTNAME"), "-", turn))
		case roll < 3:
			_, err = connection.Do("DEL", key)
		default:
			_, err = connection.Do("GET", key)
		}
		if err != nil {
			fmt.Println("failed:", err)
		}
		connection.Close()
		time.Sleep(pause)
	}
}
