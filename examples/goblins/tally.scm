;;; A bridge written in Guile: named counters that souls can use as a tool.
;;;
;;;   guile -L examples/goblins examples/goblins/tally.scm ~/tally.sock

(use-modules (goblins)
             (goblins actor-lib methods)
             (goblins ocapn captp)
             (goblins utils hashmap)
             (rnrs bytevectors)
             (unix-netlayer))

;; An ordinary Goblins object. The Zoo sends it a method symbol, then the tool call's arguments.
(define* (^tally bcom #:optional (counts (make-hashmap)))
  (methods
   ((add name amount)
    (let ((total (+ (hashmap-ref counts name 0) amount)))
      (bcom (^tally bcom (hashmap-set counts name total)) total)))
   ((totals) counts)
   ((reset) (bcom (^tally bcom) 'empty))))

(define vat (spawn-vat))

(with-vat vat
  (define mycapn (spawn-mycapn (spawn ^unix-netlayer (cadr (command-line)))))
  ;; The Zoo fetches an object by its name in zoo.toml. That is no secret: the socket is private.
  ($ ($ mycapn 'get-registry) 'register (spawn ^tally) (string->utf8 "tally")))

(display "ready\n")
(force-output)
(let forever () (sleep 3600) (forever))
