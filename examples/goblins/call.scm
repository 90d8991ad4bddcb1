;;; Holds a grant that the Zoo exported. The first line of input is its sturdyref, and each further line is a call.
;;;
;;;   { zoo ocapn sturdyref wiki; echo 'file_read {"path": "wiki/log.md"}'; } |
;;;     guile -L examples/goblins examples/goblins/call.scm

(use-modules (goblins)
             (goblins vat)
             (goblins ocapn captp)
             (goblins ocapn ids)
             (goblins ocapn netlayer websocket)
             (fibers channels)
             (ice-9 match)
             (ice-9 rdelim)
             (rnrs bytevectors)
             (unix-netlayer))

(set-port-encoding! (current-input-port) "UTF-8")
(set-port-encoding! (current-output-port) "UTF-8")

(define vat (spawn-vat))
(define sturdyref (string->ocapn-id (read-line)))

(define granted
  (with-vat vat
    (define netlayer
      (match (ocapn-peer-transport (ocapn-sturdyref-peer sturdyref))
        ('unix (spawn ^unix-netlayer))
        ('websocket (spawn ^websocket-netlayer #:encrypted? #f))))
    (<- (spawn-mycapn netlayer) 'enliven sturdyref)))

(define (call method json)
  "Arguments and results are JSON in a bytevector. A refusal breaks the promise with (denied WHY)."
  (define done (make-channel))
  (define (finish text)
    (spawn-fibrous-vow (lambda () (put-message done text) #t)))
  (with-vat vat
    (on (<- granted method (string->utf8 json))
        (lambda (result) (finish (string-append "ok " (utf8->string result))))
        #:catch (match-lambda
                  ((kind why) (finish (format #f "~a ~a" kind why)))
                  (other (finish (format #f "failed ~a" other))))))
  (get-message done))

(let next ((line (read-line)))
  (unless (eof-object? line)
    (let ((space (string-index line #\space)))
      (write-line (call (string->symbol (substring line 0 (or space (string-length line))))
                        (if space (substring line space) "{}"))))
    (force-output)
    (next (read-line))))
